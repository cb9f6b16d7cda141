/* One row after every step. Each step's values are the result of a job of its own, whose chain ends there.
 * That job has the whole array's shape but covers one row, so the row keeps its number, its halo and its
 * operands. From a step that gathers on, the job covers all rows, and the middle one of its items is kept. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/lib/inspection/row_choice.h"
#include "client/lib/submit.h"
#include "client/lib/transport/convert.h"

#define SEPARATOR "|"
#define CURVE_OPTION " curve="
#define CURVE_WANTED CURVE_OPTION "yes"

struct inspection {
    rowpipe_inspection exported;
    rowpipe_result *plan; /* holds the texts and the columns' names */
    char *chain;          /* room to write out its steps */
    const rowpipe_step **step_list;
    struct {
        rowpipe_step step;
        rowpipe_array curve; /* of a fit that gives columns */
    } steps[];
};

struct inspector {
    rowpipe_connection *connection;
    struct rp_row_source source;
    rowpipe_job_options options;
    uint64_t row;        /* in the source's numbering */
    const char *chain;   /* the steps up to the one in hand */
    rowpipe_array total; /* if steps follow one, the row that they start from; with data once it is known */
};

/* The job for the chain's first few steps. */
struct prefix_job {
    const struct inspector *inspector;
    rowpipe_array input;
    rowpipe_job_options options;
    rowpipe_operand operands[ROWPIPE_MAX_OPERANDS];
    size_t callers_index[ROWPIPE_MAX_OPERANDS]; /* of each of those operands */
    rowpipe_array *values;                      /* takes the result */
    bool gathers;
    uint64_t middle; /* of the items that a step has gathered, the one to take */
};

static void *fail_for_memory(rowpipe_error *error)
{
    struct rp_error failure;
    rp_out_of_memory(&failure);
    return rp_export_error(&failure, error);
}

/* ---- One item's values ---- */

static bool allocate_values(rowpipe_array *values, rowpipe_type type, struct rp_item item)
{
    *values = (rowpipe_array){.type = type, .rank = item.rank, .shape = {item.width}};
    if (item.rank == 2)
        *values = (rowpipe_array){.type = type, .rank = 2, .shape = {item.height, item.width}};
    return (values->data = malloc(rowpipe_array_bytes(values)));
}

static struct rp_item item_of(const rowpipe_result *result)
{
    const uint64_t height = rp_max(result->height, 1);
    return (struct rp_item){result->axes.count, height, result->row_length / height};
}

/* Puts a plane that came column by column into C order. */
static bool straighten(rowpipe_array *values, rowpipe_axes axes, bool fortran)
{
    if (!rp_axes_are_transposed((struct rp_axes){axes.count, axes.down, axes.across}, fortran))
        return true;
    const struct rp_scattered columns = {
        .shape = {2, {values->shape[0], values->shape[1]}},
        .axes = rp_last_two_axes(2),
        .sample_bytes = rp_type_size((enum rp_type)values->type),
        .fortran = true,
    };
    uint8_t *rows = malloc(rowpipe_array_bytes(values));
    if (!rows)
        return false;
    rp_gather_items(rows, &(struct rp_span){values->shape[0] * values->shape[1], 1, 0, 1}, values->data,
                    &columns, 0, 1);
    free(values->data);
    values->data = rows;
    return true;
}

/* ---- The job of one step ---- */

/* The operand whose name the text begins with. A name may hold a dash, as a formula may, so the longest wins.
 */
static const rowpipe_operand *operand_at(const char *text, const rowpipe_job_options *options)
{
    const rowpipe_operand *found = NULL;
    for (const rowpipe_operand *each = options->operands; each < options->operands + options->operand_count;
         each++) {
        const size_t length = strlen(each->name);
        if (!strncmp(text, each->name, length) && !isalnum((unsigned char)text[length]) &&
            text[length] != '_' && (!found || length > strlen(found->name)))
            found = each;
    }
    return found;
}

static bool names_operand(const struct inspector *inspector, const rowpipe_operand *operand)
{
    for (const char *at = inspector->chain; (at = strchr(at, '@')); at++)
        if (operand_at(at + 1, &inspector->options) == operand)
            return true;
    return false;
}

/* A daemon refuses an operand that no step names. */
static void prepare_job(struct prefix_job *job, const struct inspector *inspector)
{
    const rowpipe_job_options *options = &inspector->options;
    *job = (struct prefix_job){inspector, *inspector->source.input, *options};
    job->input.fortran = inspector->source.numbering.fortran;
    job->options.digest = 0;
    job->options.planes = inspector->source.numbering.axes.count == 2;
    job->options.down_axis = (int)inspector->source.numbering.axes.down;
    job->options.operands = job->operands;
    job->options.operand_count = 0;
    for (size_t each = 0; each < options->operand_count; each++) {
        if (!names_operand(inspector, &options->operands[each]))
            continue;
        job->callers_index[job->options.operand_count] = each;
        job->operands[job->options.operand_count++] = options->operands[each];
    }
}

static bool read_input(void *context, uint64_t first_row, uint64_t rows, void *piece, rowpipe_error *error)
{
    const struct prefix_job *job = context;
    struct rp_error failure;
    if (job->options.origin)
        return memcpy(piece, job->input.data, rowpipe_array_bytes(&job->input));
    return rp_row_source_read(&job->inspector->source, first_row, rows, piece, &failure) ||
           rp_export_error(&failure, error);
}

static bool read_operand(void *context, size_t operand, uint64_t first_row, uint64_t rows, void *piece,
                         rowpipe_error *error)
{
    const struct prefix_job *job = context;
    const rowpipe_stream *stream = &job->inspector->source.stream;
    return stream->read_operand(stream->context, job->callers_index[operand], first_row, rows, piece, error);
}

static bool make_room(void *context, const rowpipe_result *result, rowpipe_error *error)
{
    struct prefix_job *job = context;
    job->gathers = result->gathers;
    job->middle = result->array.rank > result->axes.count ? result->array.shape[0] / 2 : 0;
    return allocate_values(job->values, result->array.type, item_of(result)) || fail_for_memory(error);
}

static bool keep_values(void *context, uint64_t first_row, uint64_t rows, const void *piece,
                        rowpipe_error *error)
{
    const struct prefix_job *job = context;
    const uint64_t bytes = rowpipe_array_bytes(job->values), wanted = job->gathers ? job->middle : first_row;
    if (wanted >= first_row && wanted < first_row + rows)
        memcpy(job->values->data, (const char *)piece + (wanted - first_row) * bytes, bytes);
    return true;
}

static rowpipe_result *explain(const struct prefix_job *job, rowpipe_error *error)
{
    const struct inspector *inspector = job->inspector;
    return rowpipe_explain(inspector->connection, inspector->chain, &job->input,
                           (int)inspector->source.numbering.axes.across, &job->options, error);
}

/* Over all rows, unless `only_row` is given. */
static bool run(struct prefix_job *job, const uint64_t *only_row, rowpipe_array *values, rowpipe_error *error)
{
    const struct inspector *inspector = job->inspector;
    const rowpipe_stream *callers = &inspector->source.stream;
    const rowpipe_stream stream = {
        .size = sizeof stream,
        .context = job,
        .begin = make_room,
        .read = read_input,
        .write = keep_values,
        .repeatable = true,
        .read_operand = callers->read_operand ? read_operand : NULL,
        .read_threads = callers->read_threads,
    };
    const struct rp_job_arguments arguments = {
        .kind = RP_JOB_STREAM,
        .chain = inspector->chain,
        .input = &job->input,
        .axis = job->options.origin ? 0 : (int)inspector->source.numbering.axes.across,
        .options = &job->options,
        .stream = &stream,
        .rows = only_row ? &(struct rp_row_range){*only_row, 1} : NULL,
    };
    job->values = values;
    rowpipe_result *result = rp_run_job(inspector->connection, &arguments, error);
    const bool done =
        result && (straighten(values, result->axes, result->array.fortran) || fail_for_memory(error));
    rowpipe_result_free(result);
    return done;
}

/* Keeps the total in double for the steps after it, so that the array is sent only once. */
static bool run_total(struct inspector *inspector, struct prefix_job *job, const rowpipe_result *plan,
                      rowpipe_array *values, rowpipe_error *error)
{
    job->options.partial = true;
    if (!run(job, NULL, &inspector->total, error))
        return false;
    inspector->total.rank = 1;
    inspector->total.shape[0] = plan->row_length;
    if (!allocate_values(values, plan->array.type, item_of(plan)))
        return fail_for_memory(error);
    double *total = inspector->total.data;
    for (uint64_t j = 0; j < rowpipe_array_bytes(&inspector->total) / sizeof *total; j++) {
        total[j] /= plan->total == ROWPIPE_TOTAL_MEAN ? (double)inspector->source.numbering.rows : 1;
        if (values->type == inspector->total.type)
            ((double *)values->data)[j] = total[j];
        else
            ((float *)values->data)[j] = (float)total[j];
    }
    return true;
}

static bool run_after_total(struct prefix_job *job, rowpipe_array *values, rowpipe_error *error)
{
    const struct inspector *inspector = job->inspector;
    job->options.origin = inspector->source.input;
    job->options.origin_axis = (int)inspector->source.numbering.axes.across;
    job->input = inspector->total;
    return run(job, NULL, values, error);
}

/* Runs the inspector's chain as it now stands, which ends with this step. */
static bool compute_step(struct inspector *inspector, rowpipe_array *values, rowpipe_error *error)
{
    struct prefix_job job;
    prepare_job(&job, inspector);
    rowpipe_result *plan = explain(&job, error);
    if (!plan)
        return false;
    job.options.digest = plan->digest;
    bool done;
    if (inspector->total.data)
        done = run_after_total(&job, values, error);
    else if (plan->total && inspector->total.rank && plan->input_reads == 1)
        done = run_total(inspector, &job, plan, values, error);
    else
        done = run(&job, plan->total || plan->gathers ? NULL : &inspector->row, values, error);
    rowpipe_result_free(plan);
    return done;
}

/* ---- All steps ---- */

static void write_out(char *chain, const rowpipe_result *plan, size_t steps)
{
    for (size_t each = 0; each < steps; each++)
        chain = stpcpy(stpcpy(chain, each ? SEPARATOR : ""), plan->steps[each]->text);
}

/* Written out, the steps must still mean the same. They do not if a preset hides an operation that one of
 * them names, or if a daemon of the first release has cut a long one short. */
static bool check_written_out(const struct inspector *inspector, const struct inspection *inspection,
                              rowpipe_error *error)
{
    const rowpipe_result *plan = inspection->plan;
    write_out(inspection->chain, plan, plan->step_count);
    struct prefix_job job;
    prepare_job(&job, inspector);
    rowpipe_error cause;
    rowpipe_result *again = explain(&job, &cause);
    const bool same = again && again->digest == plan->digest;
    struct rp_error failure = {RP_INVALID,
                               "the chain's steps cannot be run one by one: a preset has the name "
                               "of an operation among them, or the daemon is too old"};
    if (!again && cause.code != ROWPIPE_INVALID)
        rp_import_error(&cause, "explain", &failure);
    rowpipe_result_free(again);
    return same || rp_export_error(&failure, error);
}

static bool read_row(struct inspector *inspector, struct inspection *inspection, const int64_t *given,
                     size_t index_count, struct rp_error *error)
{
    const struct rp_row_source *source = &inspector->source;
    struct rp_row_index index = {0};
    if (given ? !rp_row_index_import(source, given, index_count, &index, error)
              : !rp_choose_row(source, &index, error))
        return false;
    memcpy(inspection->exported.row, index.along, sizeof index.along);
    inspection->exported.index_count = source->numbering.shape.rank - source->numbering.axes.count;
    inspector->row = rp_row_number_of(source, index, source->numbering.fortran);

    rowpipe_step *input = &inspection->steps[0].step;
    const struct rp_item item = rp_item_of(&source->numbering.shape, source->numbering.axes);
    *input = (rowpipe_step){"input", .step = 1, .axes = inspection->plan->input_axes};
    if (item.rank == 2) {
        input->height = item.height;
        input->down_step = 1;
    }
    if (!allocate_values(&input->array, source->input->type, item))
        return rp_out_of_memory(error);
    return rp_row_source_read(source, inspector->row, 1, input->array.data, error) &&
           (straighten(&input->array, input->axes, source->numbering.fortran) || rp_out_of_memory(error));
}

static bool is_curve_fit(const rowpipe_step *step)
{
    return !strncasecmp(step->text, "fit ", strlen("fit ")) ||
           !strncasecmp(step->text, "fit2 ", strlen("fit2 "));
}

/* Of a chain that ends with a fit, which may say curve=no. */
static void ask_for_curve(char *chain, const rowpipe_step *fit)
{
    char *given = strcasestr(chain + strlen(chain) - strlen(fit->text), CURVE_OPTION);
    if (given) {
        const char *rest = strchrnul(given + 1, ' ');
        memmove(given, rest, strlen(rest) + 1);
    }
    memcpy(chain + strlen(chain), CURVE_WANTED, sizeof CURVE_WANTED);
}

/* The inspector's chain ends with the step of this number, which is a fit. */
static bool compute_curve(struct inspector *inspector, struct inspection *inspection, size_t number,
                          rowpipe_error *error)
{
    rowpipe_step *fit = &inspection->steps[number].step;
    fit->curve = fit->column_count ? &inspection->steps[number].curve : &fit->array;
    if (!fit->column_count)
        return true;
    ask_for_curve(inspection->chain, fit);
    return compute_step(inspector, &inspection->steps[number].curve, error);
}

static bool compute_steps(struct inspector *inspector, struct inspection *inspection, rowpipe_error *error)
{
    for (size_t steps = 1; steps <= inspection->plan->step_count; steps++) {
        rowpipe_step *step = &inspection->steps[steps].step;
        *step = *inspection->plan->steps[steps - 1];
        write_out(inspection->chain, inspection->plan, steps);
        if (!compute_step(inspector, &step->array, error) ||
            (is_curve_fit(step) && !compute_curve(inspector, inspection, steps, error)))
            return false;
    }
    return true;
}

/* Takes the plan, even if it fails. */
static struct inspection *create(rowpipe_result *plan)
{
    const size_t count = 1 + plan->step_count;
    struct inspection *inspection = calloc(1, sizeof *inspection + count * sizeof *inspection->steps);
    const rowpipe_step **list = calloc(count, sizeof(const rowpipe_step *));
    size_t chain_size = sizeof CURVE_WANTED;
    for (size_t each = 0; each < plan->step_count; each++)
        chain_size += strlen(plan->steps[each]->text) + strlen(SEPARATOR);
    char *chain = calloc(1, chain_size);
    if (!inspection || !list || !chain) {
        free(chain);
        free(inspection);
        free(list);
        rowpipe_result_free(plan);
        return NULL;
    }
    for (size_t each = 0; each < count; each++)
        list[each] = &inspection->steps[each].step;
    inspection->plan = plan;
    inspection->chain = chain;
    inspection->step_list = list;
    inspection->exported = (rowpipe_inspection){.plan = plan, .steps = list, .step_count = count};
    return inspection;
}

rowpipe_inspection *rowpipe_inspect(rowpipe_connection *connection, const char *chain,
                                    const rowpipe_array *input, int axis, const int64_t *row,
                                    size_t index_count, const rowpipe_stream *stream,
                                    const rowpipe_job_options *options, rowpipe_error *error)
{
    struct inspector inspector = {.connection = connection};
    struct rp_error failure;
    if (!rp_import_options(options, &inspector.options, sizeof inspector.options, "rowpipe_job_options",
                           &failure))
        return rp_export_error(&failure, error);
    inspector.options.size = sizeof inspector.options;
    if (inspector.options.gpu || inspector.options.result || inspector.options.partial ||
        inspector.options.origin) {
        rp_error_set(&failure, RP_INVALID,
                     "rowpipe_inspect takes none of the options gpu, result, partial and origin");
        return rp_export_error(&failure, error);
    }

    rowpipe_result *plan = rowpipe_explain(connection, chain, input, axis, options, error);
    if (!plan)
        return NULL;
    struct inspection *inspection = create(plan);
    if (!inspection)
        return fail_for_memory(error);
    inspector.chain = inspection->chain;
    inspector.total = plan->total_row;
    const bool done =
        (rp_row_source_init(&inspector.source, input, plan->input_axes, stream, &failure) ||
         rp_export_error(&failure, error)) &&
        check_written_out(&inspector, inspection, error) &&
        (read_row(&inspector, inspection, row, index_count, &failure) || rp_export_error(&failure, error)) &&
        compute_steps(&inspector, inspection, error);
    free(inspector.total.data);
    if (done)
        return &inspection->exported;
    rowpipe_inspection_free(&inspection->exported);
    return NULL;
}

void rowpipe_inspection_free(rowpipe_inspection *inspection)
{
    if (!inspection)
        return;
    struct inspection *whole = RP_CONTAINER(inspection, struct inspection, exported);
    for (size_t each = 0; each < inspection->step_count; each++) {
        free(whole->steps[each].step.array.data);
        free(whole->steps[each].curve.data);
    }
    rowpipe_result_free(whole->plan);
    free(whole->chain);
    free(whole->step_list);
    free(whole);
}
