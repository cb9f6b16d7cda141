#include "client/lib/inspect_step.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/submit.h"
#include "client/lib/transport/convert.h"

/* The job for the chain's first few steps. */
struct prefix_job {
    const struct rp_inspector *inspector;
    rowpipe_array input;
    rowpipe_job_options options;
    rowpipe_operand operands[ROWPIPE_MAX_OPERANDS];
    size_t callers_index[ROWPIPE_MAX_OPERANDS]; /* of each of those operands */
    rowpipe_array *values;                      /* takes the result */
    bool gathers;
    uint64_t middle; /* of the items that a step has gathered, the one to take */
};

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
    if (!rp_axes_are_transposed(rp_import_axes(axes), fortran))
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

static bool names_operand(const struct rp_inspector *inspector, const rowpipe_operand *operand)
{
    for (const char *at = inspector->chain; (at = strchr(at, '@')); at++)
        if (operand_at(at + 1, &inspector->options) == operand)
            return true;
    return false;
}

/* A daemon refuses an operand that no step names. */
static void prepare_job(struct prefix_job *job, const struct rp_inspector *inspector)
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
    return allocate_values(job->values, result->array.type, item_of(result)) ||
           rp_export_out_of_memory(error);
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
    const struct rp_inspector *inspector = job->inspector;
    return rowpipe_explain(inspector->connection, inspector->chain, &job->input,
                           (int)inspector->source.numbering.axes.across, &job->options, error);
}

/* Over all rows, unless `only_row` is given. */
static bool run(struct prefix_job *job, const uint64_t *only_row, rowpipe_array *values, rowpipe_error *error)
{
    const struct rp_inspector *inspector = job->inspector;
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
        result && (straighten(values, result->axes, result->array.fortran) || rp_export_out_of_memory(error));
    rowpipe_result_free(result);
    return done;
}

/* Keeps the total in double for the steps after it, so that the array is sent only once. */
static bool run_total(struct rp_inspector *inspector, struct prefix_job *job, const rowpipe_result *plan,
                      rowpipe_array *values, rowpipe_error *error)
{
    job->options.partial = true;
    if (!run(job, NULL, &inspector->total, error))
        return false;
    inspector->total.rank = 1;
    inspector->total.shape[0] = plan->row_length;
    if (!allocate_values(values, plan->array.type, item_of(plan)))
        return rp_export_out_of_memory(error);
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
    const struct rp_inspector *inspector = job->inspector;
    job->options.origin = inspector->source.input;
    job->options.origin_axis = (int)inspector->source.numbering.axes.across;
    job->input = inspector->total;
    return run(job, NULL, values, error);
}

bool rp_inspect_step(struct rp_inspector *inspector, rowpipe_array *values, rowpipe_error *error)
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

bool rp_inspect_input(const struct rp_inspector *inspector, rowpipe_step *input, struct rp_error *error)
{
    const struct rp_row_source *source = &inspector->source;
    const struct rp_item item = rp_item_of(&source->numbering.shape, source->numbering.axes);
    if (!allocate_values(&input->array, source->input->type, item))
        return rp_out_of_memory(error);
    return rp_row_source_read(source, inspector->row, 1, input->array.data, error) &&
           (straighten(&input->array, input->axes, source->numbering.fortran) || rp_out_of_memory(error));
}
