#include "client/lib/live/batching.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/connection.h"
#include "client/lib/transport/convert.h"
#include "client/lib/written_out.h"

/* An input of unknown length is planned as this long: more than any window or filter needs. */
#define ENDLESS_ITEMS (UINT64_C(1) << 31)
#define FEW_ITEMS 1024

/* ---- Jobs ---- */

bool rp_batching_should_retry(const struct rp_batching *batching, const rowpipe_error *failure,
                              uint64_t *since_ns)
{
    const rowpipe_connection *connection = batching->connection;
    if (!*since_ns)
        *since_ns = rp_now_ns();
    return !batching->knows_length && rp_code_is_retryable((enum rp_code)failure->code) &&
           rp_now_ns() - *since_ns < connection->session.channel.handshake_ms * RP_NS_PER_MS &&
           !(connection->should_stop && connection->should_stop(connection->stop_context));
}

rowpipe_result *rp_batching_run(const struct rp_batching *batching, const struct rp_job_arguments *arguments,
                                struct rp_error *error)
{
    rowpipe_error failure;
    uint64_t failing_since_ns = 0;
    do {
        rowpipe_job *job = rp_submit_job(batching->connection, arguments, batching->kept, &failure);
        rowpipe_result *result = job ? rowpipe_wait(job, &failure) : NULL;
        if (result)
            return result;
    } while (rp_batching_should_retry(batching, &failure, &failing_since_ns));
    rp_import_error(&failure, "job", error);
    return NULL;
}

bool rp_batching_replan(struct rp_batching *batching, uint64_t items, struct rp_error *error)
{
    batching->input.shape[0] = items;
    const struct rp_job_arguments arguments = {RP_JOB_EXPLAIN, batching->chain, &batching->input,
                                               batching->axis, &batching->options};
    rowpipe_result *plan = rp_batching_run(batching, &arguments, error);
    if (!plan)
        return false;
    rowpipe_result_free(batching->plan);
    batching->plan = plan;
    return true;
}

/* ---- A recording's chains ---- */

/* Steps [first, end), after one that gives them these coordinates. */
static char *write_chain(const rowpipe_result *plan, const rowpipe_step *coordinates, size_t first,
                         size_t end, struct rp_error *error)
{
    char *text = NULL;
    size_t size;
    const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", NULL); /* the caller's may have decimal commas */
    FILE *out = plain ? open_memstream(&text, &size) : NULL;
    if (out) {
        const locale_t callers = uselocale(plain);
        if (coordinates->height)
            fprintf(out, "coords start=%.17g,%.17g step=%.17g,%.17g", coordinates->down_start,
                    coordinates->start, coordinates->down_step, coordinates->step);
        else
            fprintf(out, "coords start=%.17g step=%.17g", coordinates->start, coordinates->step);
        uselocale(callers);
        for (size_t i = first; i < end; i++)
            fprintf(out, " | %s", plan->steps[i]->text);
        fclose(out);
    }
    if (plain)
        freelocale(plain);
    if (!text)
        (void)rp_out_of_memory(error);
    return text;
}

/* New coordinates make a new plan, so a batch gets its own only if some step reads them. */
char *rp_batching_window_chain(const struct rp_batching *batching, uint64_t first, struct rp_error *error)
{
    const size_t window_step = batching->window_step;
    rowpipe_step coordinates =
        window_step ? *batching->plan->steps[window_step - 1] : (rowpipe_step){.step = 1};
    if (batching->reads_position)
        coordinates.start += (double)(first * batching->hop) * coordinates.step;
    return write_chain(batching->plan, &coordinates, window_step, batching->later_step, error);
}

char *rp_batching_later_chain(const struct rp_batching *batching, struct rp_error *error)
{
    const rowpipe_result *plan = batching->plan;
    return write_chain(plan, plan->steps[batching->later_step - 1], batching->later_step, plan->step_count,
                       error);
}

/* ---- Setting up ---- */

static bool take_arguments(struct rp_batching *batching, const struct rp_job_arguments *arguments,
                           struct rp_error *error)
{
    const rowpipe_job_options *options = &batching->options;
    const rowpipe_array *input = arguments->input;
    if (!rp_import_options(arguments->options, &batching->options, sizeof *options, "rowpipe_job_options",
                           error))
        return false;
    if (!arguments->chain || !input)
        return rp_fail(error, RP_INVALID, "the %s is NULL", input ? "chain" : "input");
    if (options->result || options->gpu || options->partial || options->origin)
        return rp_fail(error, RP_INVALID,
                       "live input takes none of the options result, gpu, partial and origin");
    if (!input->rank || input->fortran)
        return rp_fail(error, RP_INVALID, "live input lies in C order, with its items along a first axis");
    batching->knows_length = input->shape[0] != ROWPIPE_UNKNOWN;
    batching->options.size = sizeof *options;
    batching->input = rp_with_length(*input, batching->knows_length ? input->shape[0] : ENDLESS_ITEMS, NULL);
    batching->axis = arguments->axis;
    return (batching->chain = strdup(arguments->chain)) || rp_out_of_memory(error);
}

static bool runs_along_items(const rowpipe_result *plan)
{
    return !plan->input_axes.down || !plan->input_axes.across;
}

static bool refuse_axis(const rowpipe_result *plan, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID,
                   "the job's %s along axis 0, which is the one that grows; only a chain that starts with "
                   "\"frames\" or \"welch\" can take a row that has no end",
                   plan->input_axes.count == 2 ? "planes lie" : "rows run");
}

static bool refuse_gathering(struct rp_error *error)
{
    return rp_fail(
        error, RP_INVALID,
        "this chain must know how many planes there are before it takes any; give it a whole array, "
        "not live input");
}

/* A shape in the daemon's message has the length that was planned for, which would puzzle the user. */
static void call_length_n(char *message)
{
    char planned[32];
    const int length = snprintf(planned, sizeof planned, "(%" PRIu64, ENDLESS_ITEMS);
    for (char *at = message; (at = strstr(at, planned));) {
        memmove(at + 2, at + length, strlen(at + length) + 1);
        at[1] = 'N';
    }
}

/* An axis that has no end is past any limit on a row or a volume, which is not the cause to name. */
static bool fail_to_plan(const struct rp_batching *batching, const rowpipe_error *failure,
                         struct rp_error *error)
{
    rp_import_error(failure, "explain", error);
    if (batching->knows_length)
        return false;
    call_length_n(error->message);
    if (error->code != RP_LIMIT)
        return false;
    const rowpipe_array few = rp_with_length(batching->input, FEW_ITEMS, NULL);
    rowpipe_result *plan = rowpipe_explain(batching->connection, batching->chain, &few, batching->axis,
                                           &batching->options, NULL);
    if (plan && plan->gathers)
        refuse_gathering(error);
    else if (plan && runs_along_items(plan))
        refuse_axis(plan, error);
    rowpipe_result_free(plan);
    return false;
}

/* From here on the options have the plan's axes and digest, and no operands. */
static bool make_plan(struct rp_batching *batching, struct rp_error *error)
{
    rowpipe_job_options *options = &batching->options;
    rowpipe_error failure;
    const struct rp_job_arguments arguments = {.kind = RP_JOB_EXPLAIN,
                                               .chain = batching->chain,
                                               .input = &batching->input,
                                               .axis = batching->axis,
                                               .options = options,
                                               .reads_once = true};
    const rowpipe_result *plan = batching->plan = rp_run_job(batching->connection, &arguments, &failure);
    if (!plan)
        return fail_to_plan(batching, &failure, error);
    if (plan->gathers)
        return refuse_gathering(error);
    if (plan->window && runs_along_items(plan) &&
        !rp_check_written_out(batching->connection, arguments, plan, error))
        return false;
    for (size_t i = 0; i < options->operand_count; i++) {
        if (plan->roles[i]->streamed_length)
            return rp_fail(error, RP_INVALID,
                           "live input takes only operands that all rows share, unlike @%s",
                           options->operands[i].name);
        struct rp_kept_set *kept = rp_kept_set_with(batching->kept, &options->operands[i], error);
        if (!kept)
            return false;
        rp_kept_set_drop(batching->kept);
        batching->kept = kept;
    }
    options->operand_count = 0;
    options->digest = plan->digest;
    options->planes = plan->input_axes.count == 2;
    options->down_axis = (int)plan->input_axes.down;
    batching->axis = (int)plan->input_axes.across;
    return true;
}

static void cut_into_items(struct rp_batching *batching, const Rowpipe__Acceptance *acceptance)
{
    const rowpipe_result *plan = batching->plan;
    batching->item_rows = 1;
    for (unsigned axis = 1; axis < batching->input.rank; axis++)
        if (axis != plan->input_axes.down && axis != plan->input_axes.across)
            batching->item_rows *= batching->input.shape[axis];
    batching->window = batching->hop = 1;
    batching->before = rp_divide_up(plan->halo_before, batching->item_rows);
    batching->after = rp_divide_up(plan->halo_after, batching->item_rows);
    batching->combining = plan->total ? RP_SUMMED : RP_PASSED_ON;
    batching->result = plan->total
                           ? rp_result_sums(RP_CONTAINER(batching->plan, struct rp_client_result, exported))
                           : rp_with_length(plan->array, 1, NULL);
    /* A daemon of the wire's first version does not tell. */
    batching->reads_position = batching->connection->session.channel.wire_version < 2
                                   ? plan->row_order_matters
                                   : acceptance->reads_row_number;
}

static bool cut_into_windows(struct rp_batching *batching, const Rowpipe__Acceptance *acceptance,
                             struct rp_error *error)
{
    const rowpipe_result *plan = batching->plan;
    const Rowpipe__Recording *recording = acceptance->recording;
    if (!recording)
        return refuse_axis(plan, error);
    if (!recording->window || recording->window > batching->input.shape[0] || !recording->hop ||
        recording->hop > batching->input.shape[0] || recording->window_step >= recording->later_step ||
        recording->later_step > plan->step_count || !plan->steps[recording->later_step - 1]->array.rank)
        return rp_bad_reply(error, "windows that do not fit the job");
    batching->window = recording->window;
    batching->hop = recording->hop;
    batching->window_step = recording->window_step;
    batching->later_step = recording->later_step;
    batching->reads_position = recording->reads_position;
    batching->combining = recording->averages                       ? RP_AVERAGED
                          : batching->later_step < plan->step_count ? RP_GATHERED
                                                                    : RP_PASSED_ON;
    batching->result = plan->steps[batching->later_step - 1]->array;
    if (!recording->averages)
        batching->result.shape[0] = 1;
    return true;
}

bool rp_batching_init(struct rp_batching *batching, rowpipe_connection *connection,
                      const struct rp_job_arguments *arguments, struct rp_error *error)
{
    *batching = (struct rp_batching){.connection = connection, .kept = rp_kept_set_hold(connection->kept)};
    if (!take_arguments(batching, arguments, error) || !make_plan(batching, error))
        return false;
    const rowpipe_array item = rp_with_length(batching->input, 1, NULL);
    if (!(batching->item_bytes = rowpipe_array_bytes(&item)))
        return rp_fail(error, RP_INVALID, "an item of live input has no samples");

    const Rowpipe__Acceptance *acceptance =
        RP_CONTAINER(batching->plan, struct rp_client_result, exported)->acceptance->acceptance;
    if (runs_along_items(batching->plan))
        return cut_into_windows(batching, acceptance, error);
    cut_into_items(batching, acceptance);
    return true;
}

void rp_batching_destroy(struct rp_batching *batching)
{
    rowpipe_result_free(batching->plan);
    rp_kept_set_drop(batching->kept);
    free(batching->chain);
}
