#include "client/cli/run/planning.h"

#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/run/coordinates.h"
#include "common/text.h"

static bool find_axis(struct file_job *job, struct rp_error *error)
{
    const struct rp_shape shape = shape_of(&job->input);
    job->axis = job->run->arguments->axis;
    return rp_axes_resolve(&shape, job->axis, &job->axes, error);
}

static bool open_input(struct file_job *job, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    const struct run_context *run = job->run;
    struct input_spec input = arguments_input(run->arguments, job->path);
    input.counter = counter_of(job);
    input.may_be_endless = job->may_run_live && run->input_count == 1; /* Ctrl-C would end only that one */
    if (!(job->reader = reader_open(&input, error)))
        return false;
    job->read_ns += rp_now_ns() - began;
    job->input = job->reader->array;
    if (find_axis(job, error))
        return true;
    rp_error_prefix(error, "%s: ", job->reader->source.file.name);
    return false;
}

static bool take_coordinates(struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    free(job->chain_with_coords);
    job->chain_with_coords = NULL;
    job->coordinate_notes = (struct rp_notes){0};
    return !run->arguments->given[FLAG_COORDS] ||
           coordinates_prepend(job->reader, job->axes, run->chain, &job->chain_with_coords,
                               &job->coordinate_notes, error);
}

static bool get_ready(struct file_job *job, struct rp_error *error)
{
    struct run_context *run = job->run;
    if (run->daemon.connection)
        return true;
    const uint64_t began = rp_now_ns();
    run->operands = (struct operands){.counter = counter_of(job), .reused = run->input_count > 1};
    if (!operands_open(&run->operands, run->arguments, error))
        return give_up(job);
    const uint64_t opened = rp_now_ns();
    job->read_ns += opened - began;

    progress_hide(&run->progress);
    if (!daemon_find_or_start(&run->daemon, run->arguments, error))
        return give_up(job);
    job->connect_ns = rp_now_ns() - opened;
    progress_show(&run->progress, "planning");
    return true;
}

static rowpipe_result *explain(const struct run_context *run, const char *chain, const rowpipe_array *input,
                               struct rp_axis_choice axis, rowpipe_error *cause)
{
    const rowpipe_job_options options = options_along(run, axis);
    return rowpipe_explain(run->daemon.connection, chain, input, (int)axis.across, &options, cause);
}

/* The chain itself is at fault if two very different arrays are refused with the same message. */
static bool is_fault_of_chain(const struct run_context *run, const rowpipe_error *refusal)
{
    static const rowpipe_array probes[] = {
        {.type = ROWPIPE_F32, .rank = 1, .shape = {1}},
        {.type = ROWPIPE_C128, .rank = 2, .shape = {3, 65536}},
    };
    bool same = refusal->code == ROWPIPE_INVALID;
    for (size_t each = 0; same && each < RP_COUNT(probes); each++) {
        rowpipe_error cause;
        rowpipe_result *plan = explain(run, run->chain, &probes[each], (struct rp_axis_choice){-1}, &cause);
        same = !plan && !strcmp(cause.message, refusal->message);
        rowpipe_result_free(plan);
    }
    return same;
}

/* A refused job prints no notes, so its error says what part the file's coordinates had in it. */
static void mention_coordinates(const struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    if (job->chain_with_coords) {
        rp_append(error->message, sizeof error->message, " (step 1 is \"%.*s\", from --coords)",
                  (int)strcspn(job->chain_with_coords, "|") - 1, job->chain_with_coords);
        return;
    }
    struct rp_notes doubts = {0};
    char *chain;
    if (!coordinates_prepend(job->reader, job->axes, run->chain, &chain, &doubts, &(struct rp_error){0}))
        return;
    rowpipe_result *prepended = chain ? explain(run, chain, &job->input, job->axis, NULL) : NULL;
    if (prepended)
        rp_append(error->message, sizeof error->message,
                  " (it would run on the coordinates in %s; add --coords)", job->reader->source.file.name);
    else if (doubts.count && run->arguments->given[FLAG_COORDS])
        rp_append(error->message, sizeof error->message, " (%s)", doubts.lines[0]);
    rowpipe_result_free(prepended);
    free(chain);
}

/* The stand-in for N is past any limit if the job runs along it. The library has better words for that. */
static void explain_endless_refusal(const struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    const rowpipe_job_options options = operands_job_options(&run->operands, run->arguments);
    rowpipe_array items = job->input;
    items.shape[0] = ROWPIPE_UNKNOWN;
    rowpipe_error cause;
    rowpipe_live *live = rowpipe_live_open(run->daemon.connection, run->chain, &items,
                                           (int)run->arguments->axis.across, &options, &cause);
    if (!live)
        fail_as(error, &cause);
    rowpipe_live_close(live);

    rowpipe_result *along_items =
        job->axes.across ? explain(run, run->chain, &job->input, (struct rp_axis_choice){0}, NULL) : NULL;
    if (along_items && along_items->window)
        rp_append(error->message, sizeof error->message, " (for interleaved channels, add --axis 0)");
    rowpipe_result_free(along_items);
}

/* Only the daemon knows whether the chain makes the default axis mean planes. If it refused the chain, as it
 * may for want of the coordinates down a plane, then that shows in refusing it otherwise for rows. */
static bool default_meant_planes(const struct file_job *job, const rowpipe_error *refusal)
{
    if (job->axis.planes || job->axis.across != -1 || job->input.rank < 2)
        return false;
    if (job->plan || refusal->code != ROWPIPE_INVALID)
        return job->plan && job->plan->input_axes.count == 2;
    rowpipe_error cause;
    rowpipe_result *of_rows = explain(job->run, job_chain(job), &job->input, rp_choice_of(job->axes), &cause);
    const bool differs =
        !of_rows && cause.code == ROWPIPE_INVALID && strcmp(cause.message, refusal->message) != 0;
    rowpipe_result_free(of_rows);
    return differs;
}

static bool may_hold_operands(const struct file_job *job)
{
    const struct reader *reader = job->reader;
    return reader && reader->format && reader->format->list && reader->source.seekable;
}

/* Sets the job's plan, or else the cause. Each operand that the daemon misses is sought in the input's file.
 */
static void plan_with_own_operands(struct file_job *job, rowpipe_error *cause)
{
    char name[RP_MAX_NAME + 1];
    job->absence.code = 0;
    rowpipe_result_free(job->plan);
    do {
        job->plan = explain(job->run, job_chain(job), &job->input, job->axis, cause);
        if (job->plan || !may_hold_operands(job) || !operands_is_missing(cause, name))
            return;
    } while (operands_find(&job->run->operands, name, job->reader, job->axes, &job->absence));
}

static void mention_own_operands(const struct file_job *job, const rowpipe_error *cause,
                                 struct rp_error *error)
{
    const struct operands *operands = &job->run->operands;
    if (job->absence.code) {
        if (!job->reader->format->reads_unnamed) /* such a file seldom holds a second array */
            rp_append(error->message, sizeof error->message, " (%s)", job->absence.message);
        return;
    }
    for (size_t each = operands->bound_count; each < operands->count; each++) {
        const struct found_operand *found = &operands->found[each];
        const char *file = job->reader->source.file.name;
        char operand[sizeof "@" + RP_MAX_NAME];
        snprintf(operand, sizeof operand, "@%s", found->name);
        if (!strstr(cause->message, operand))
            continue;
        rp_append(error->message, sizeof error->message, " (%s is %s%s#%s%s", operand,
                  found->index.text[0] ? "" : "the whole of ", file, found->name, found->index.text);
        if (job->reader->index.count && !found->index.text[0])
            rp_append(error->message, sizeof error->message, "; for a part, add --with '%s=%s#%s[INDEX]'",
                      found->name, file, found->name);
        rp_append(error->message, sizeof error->message, ")");
    }
}

static bool ask_for_plan(struct file_job *job, struct rp_error *error)
{
    struct run_context *run = job->run;
    rowpipe_error cause;
    plan_with_own_operands(job, &cause);
    if (default_meant_planes(job, &cause)) {
        job->axes = rp_last_two_axes(job->input.rank);
        job->axis = rp_choice_of(job->axes);
        if (!take_coordinates(job, error))
            return false;
        plan_with_own_operands(job, &cause);
    }
    if (job->plan) {
        job->axis = rp_choice_of(job->axes);
        return true;
    }
    /* Another input may bring the coordinates or the operands that this one lacks. */
    const bool depends_on_file = run->arguments->given[FLAG_COORDS] || job->absence.code ||
                                 run->operands.count > run->operands.bound_count;
    run->failed_for_all = run->input_count > 1 && !depends_on_file && is_fault_of_chain(run, &cause);
    fail_as(error, &cause);
    mention_own_operands(job, &cause, error);
    if (run->arguments->is_endless)
        explain_endless_refusal(job, error);
    else if (job->reader && cause.code == ROWPIPE_INVALID)
        mention_coordinates(job, error);
    return false;
}

static bool note_unused_coordinates(struct file_job *job, struct rp_error *error)
{
    const struct run_context *run = job->run;
    char *chain = NULL;
    if (job->reader && !run->arguments->given[FLAG_COORDS] && coordinates_first_position(job->plan) &&
        !coordinates_prepend(job->reader, job->axes, run->chain, &chain, NULL, error))
        return false;
    if (chain) {
        rowpipe_result *prepended = explain(run, chain, &job->input, job->axis, NULL);
        coordinates_note_unused(job->reader, job->plan, prepended, &job->reader->notes);
        rowpipe_result_free(prepended);
    }
    free(chain);
    return true;
}

/* A piped recording is read as it comes only if the chain allows. Otherwise its length must be known. */
static bool settle_length(struct file_job *job, struct rp_error *error)
{
    struct reader *reader = job->reader;
    if (!reader || !reader->read_some || !reader->format)
        return true;
    rowpipe_result *endless = explain(job->run, job_chain(job), &job->input, job->axis, NULL);
    const bool settled =
        (endless && live_job_suits(reader, endless, &job->run->daemon)) || reader_spool(reader, error);
    rowpipe_result_free(endless);
    job->input = reader->array;
    return settled;
}

/* Where Fortran order would give a chain its rows under the wrong numbers, the job is in C order. */
bool job_open_and_plan(struct file_job *job, struct rp_error *error)
{
    pthread_mutex_init(&job->reading.lock, NULL);
    if (!(job->path ? open_input : find_axis)(job, error) || !take_coordinates(job, error) ||
        !get_ready(job, error) || !settle_length(job, error) || !ask_for_plan(job, error) ||
        !note_unused_coordinates(job, error))
        return false;
    const struct rp_shape shape = shape_of(&job->input);
    if (!job->input.fortran || !job->plan->row_order_matters || !rp_item_orders_differ(&shape, job->axes))
        return true;
    job->input.fortran = false;
    return ask_for_plan(job, error);
}
