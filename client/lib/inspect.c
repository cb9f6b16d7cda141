/* One row after every step: chooses the row, and writes out the chain up to each step in turn. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/lib/inspect_step.h"
#include "client/lib/inspection/row_choice.h"
#include "client/lib/transport/convert.h"
#include "client/lib/written_out.h"
#include "common/util.h"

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

static bool read_row(struct rp_inspector *inspector, struct inspection *inspection, const int64_t *given,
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
    return rp_inspect_input(inspector, input, error);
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
static bool compute_curve(struct rp_inspector *inspector, struct inspection *inspection, size_t number,
                          rowpipe_error *error)
{
    rowpipe_step *fit = &inspection->steps[number].step;
    fit->curve = fit->column_count ? &inspection->steps[number].curve : &fit->array;
    if (!fit->column_count)
        return true;
    ask_for_curve(inspection->chain, fit);
    return rp_inspect_step(inspector, &inspection->steps[number].curve, error);
}

static bool compute_steps(struct rp_inspector *inspector, struct inspection *inspection, rowpipe_error *error)
{
    for (size_t steps = 1; steps <= inspection->plan->step_count; steps++) {
        rowpipe_step *step = &inspection->steps[steps].step;
        *step = *inspection->plan->steps[steps - 1];
        rp_write_out(inspection->chain, inspection->plan, steps);
        if (!rp_inspect_step(inspector, &step->array, error) ||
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
    char *chain = malloc(rp_written_out_size(plan) + strlen(CURVE_WANTED));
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
    struct rp_inspector inspector = {.connection = connection};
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

    const struct rp_job_arguments explaining = {RP_JOB_EXPLAIN, chain, input, axis, options};
    rowpipe_result *plan = rp_run_job(connection, &explaining, error);
    if (!plan)
        return NULL;
    struct inspection *inspection = create(plan);
    if (!inspection)
        return rp_export_out_of_memory(error);
    inspector.chain = inspection->chain;
    inspector.total = plan->total_row;
    const bool has_row = rp_row_source_init(&inspector.source, input, plan->input_axes, stream, &failure) &&
                         rp_check_written_out(connection, explaining, plan, &failure) &&
                         read_row(&inspector, inspection, row, index_count, &failure);
    const bool done =
        (has_row || rp_export_error(&failure, error)) && compute_steps(&inspector, inspection, error);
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
