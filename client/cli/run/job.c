#include "client/cli/run/job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/run/planning.h"
#include "client/cli/run/preparation.h"
#include "client/cli/run/stream.h"

typedef bool job_stage(struct file_job *job, struct rp_error *error);

static bool check_inputs(const struct file_job *job, struct rp_error *error)
{
    return reader_check_unchanged(job->reader, error) && operands_check_streamed(&job->run->operands, error);
}

static bool read_inputs(struct file_job *job, job_stage *consume, struct rp_error *error)
{
    const bool consumed = job_prepare_inputs(job, error) && consume(job, error);
    /* A file that has changed is also the true cause of any damage that a format has found in it. */
    return (consumed || error->code == RP_INVALID) && check_inputs(job, error) && consumed;
}

static bool inspect(struct file_job *job, struct rp_error *error)
{
    job->scattered = true;
    return read_inputs(job, job_inspect_row, error);
}

static bool compute_as_one_job(struct file_job *job, struct rp_error *error)
{
    return (job->plan->shape_is_guess || job_open_outputs_as_planned(job, error)) &&
           read_inputs(job, job_stream_rows, error);
}

static bool open_live_job(struct file_job *job, struct rp_error *error)
{
    struct run_context *run = job->run;
    for (size_t each = 0; each < run->operands.count; each++)
        if (job->plan->roles[each]->shared && !operands_load(&run->operands, each, error))
            return job_fail_for_operand(job, each);
    return live_job_open(&job->live, &run->daemon, job_chain(job), job->reader, job->plan,
                         operands_job_options(&run->operands, run->arguments), error);
}

static bool compute_live(struct file_job *job, struct rp_error *error)
{
    struct live_results *results = &job->live.results;
    const struct pieces pieces = live_results_pieces(results);
    struct output output = job_output_of(job, job->result = &results->whole);
    output.grows = live_results_grow(results);
    output.growing_axis = results->axis;
    if (!job_open_outputs(job, &output, results->knows_length ? &pieces : NULL, &results->columns, error) ||
        !outputs_publish(&job->outputs, error))
        return false;
    if (!results->knows_length) /* the bar has no end to show, and its Ctrl-C would lose the results */
        progress_hide(&job->run->progress);
    results->outputs = &job->outputs;
    results->summary = job->summary;
    results->values = &job->values;
    job->live.feed.read_threads = job_read_threads(job);
    const bool done = live_job_run(&job->live, counter_of(job), error);
    job->read_ns += job->live.feed.read_ns;
    job->write_ns += results->write_ns;
    return (done || error->code == RP_INVALID) && check_inputs(job, error) && done;
}

/* An input of known length that cannot run in batches may still fit in one job. */
static bool compute_results(struct file_job *job, struct rp_error *error)
{
    if (!live_job_suits(job->reader, job->plan, &job->run->daemon))
        return compute_as_one_job(job, error);
    if (open_live_job(job, error))
        return compute_live(job, error);
    return error->code == RP_INVALID && !job->reader->read_some && !job->run->failed_for_all &&
           compute_as_one_job(job, error);
}

static bool compute(struct file_job *job, struct rp_error *error)
{
    const uint64_t began = rp_now_ns();
    /* Everything that can be refused is refused before an input is spooled, which may take long. */
    job->may_run_live = true;
    if (!job_open_and_plan(job, error) || !compute_results(job, error))
        return false;

    const uint64_t computed = rp_now_ns();
    if ((job->summary && !summary_finish(job->summary, counter_of(job), error)) ||
        !outputs_commit(&job->outputs, error))
        return false;
    job->write_ns += rp_now_ns() - computed;
    job->total_ns = rp_now_ns() - began;
    return true;
}

/* A message that quotes a live input's shape shows N, as it was typed. */
static void hide_endless_length(struct rp_error *error)
{
    char stand_in[32];
    const int length = snprintf(stand_in, sizeof stand_in, "(%" PRIu64, ENDLESS_LENGTH);
    for (char *at = error->message; (at = strstr(at, stand_in));) {
        at[1] = 'N';
        memmove(at + 2, at + length, strlen(at + length) + 1);
    }
}

static bool show_progress_of(struct file_job *job, job_stage *stage, struct rp_error *error)
{
    struct run_context *run = job->run;
    progress_show(&run->progress, "reading");
    const bool done = stage(job, error);
    progress_hide(&run->progress);
    if (!done) {
        if (run->arguments->is_endless)
            hide_endless_length(error);
        daemon_explain_loss(&run->daemon, error);
        run->failed_for_all |=
            error->code == RP_UNAVAILABLE || error->code == RP_DENIED || error->code == RP_PROTOCOL;
    }
    return done;
}

bool job_compute(struct file_job *job, struct rp_error *error)
{
    return show_progress_of(job, compute, error);
}

bool job_check_complete(struct file_job *job, struct rp_error *error)
{
    if (!job->live.shortfall.code)
        return true;
    *error = job->live.shortfall;
    daemon_explain_loss(&job->run->daemon, error);
    return false;
}

bool job_plan(struct file_job *job, struct rp_error *error)
{
    return show_progress_of(job, job_open_and_plan, error);
}

bool job_inspect(struct file_job *job, struct rp_error *error)
{
    return show_progress_of(job, inspect, error);
}

struct rp_notes job_notes(const struct file_job *job)
{
    struct rp_notes notes = job->reader ? job->reader->notes : (struct rp_notes){0};
    rp_notes_merge(&notes, &job->coordinate_notes);
    operands_add_notes(&job->run->operands, job->streamed ? job->streamed : job->plan, &notes);
    if (job->summary)
        summary_add_notes(job->summary, &notes);
    return notes;
}

void job_close(struct file_job *job)
{
    free(job->chain_with_coords);
    rowpipe_inspection_free(job->inspection);
    summary_free(job->summary);
    outputs_close(&job->outputs);
    live_job_close(&job->live);
    operands_drop_found(&job->run->operands);
    reader_close(job->reader);
    rowpipe_result_free(job->streamed);
    rowpipe_result_free(job->plan);
}
