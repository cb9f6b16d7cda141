/* The public calls that start, wait for and cancel jobs. */
#include "client/lib/submit.h"

#include "client/lib/connection.h"
#include "client/lib/transport/convert.h"

static rowpipe_connection *connection_of(const rowpipe_job *job)
{
    return RP_CONTAINER(job->session, rowpipe_connection, session);
}

/* A job is expected to last as long as the one before, so its caller spins from a little before then. */
static void expect_end(rowpipe_job *job)
{
    rowpipe_connection *connection = connection_of(job);
    const uint64_t lead_ns = rp_min(connection->last_job_ns, RP_SPIN_NS * 3 / 4);
    job->submitted_ns = rp_now_ns();
    rp_spin_from(&job->session->channel.spinner, job->submitted_ns + connection->last_job_ns - lead_ns);
}

rowpipe_job *rp_submit_job(rowpipe_connection *connection, const struct rp_job_arguments *arguments,
                           struct rp_kept_set *kept, rowpipe_error *error)
{
    struct rp_error failure;
    rowpipe_job *job = rp_sequencer_start(&connection->sequencer, arguments, kept, &failure);
    if (!job)
        return rp_export_error(&failure, error);
    expect_end(job);
    rp_connection_advance(connection);
    return job;
}

rowpipe_result *rp_run_job(rowpipe_connection *connection, const struct rp_job_arguments *arguments,
                           rowpipe_error *error)
{
    rowpipe_job *job = rp_submit_job(connection, arguments, connection->kept, error);
    return job ? rowpipe_wait(job, error) : NULL;
}

rowpipe_job *rowpipe_submit(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                            int axis, const rowpipe_job_options *options, rowpipe_error *error)
{
    return rp_submit_job(connection,
                         &(struct rp_job_arguments){RP_JOB_IN_MEMORY, chain, input, axis, options, NULL},
                         connection->kept, error);
}

rowpipe_result *rowpipe_explain(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                                int axis, const rowpipe_job_options *options, rowpipe_error *error)
{
    return rp_run_job(connection,
                      &(struct rp_job_arguments){RP_JOB_EXPLAIN, chain, input, axis, options, NULL}, error);
}

rowpipe_result *rowpipe_run_stream(rowpipe_connection *connection, const char *chain,
                                   const rowpipe_array *input, int axis, const rowpipe_stream *stream,
                                   const rowpipe_job_options *options, rowpipe_error *error)
{
    return rp_run_job(connection,
                      &(struct rp_job_arguments){RP_JOB_STREAM, chain, input, axis, options, stream}, error);
}

bool rowpipe_poll(rowpipe_job *job, int timeout_ms)
{
    return rp_connection_poll(connection_of(job), &job->exchange, timeout_ms);
}

bool rowpipe_has_ended(const rowpipe_job *job)
{
    return job->exchange.phase == RP_IDLE;
}

rowpipe_result *rowpipe_wait(rowpipe_job *job, rowpipe_error *error)
{
    rp_connection_wait(connection_of(job), &job->exchange);
    connection_of(job)->last_job_ns = rp_now_ns() - job->submitted_ns;
    rowpipe_result *result = NULL;
    if (job->exchange.error.code == RP_OK) {
        result = &job->result->exported;
        job->result = NULL;
    } else {
        rp_export_error(&job->exchange.error, error);
    }
    rp_job_destroy(job);
    return result;
}

void rowpipe_cancel(rowpipe_job *job)
{
    if (job->exchange.phase == RP_IDLE)
        return;
    rp_job_cancel(job);
    rp_connection_advance(connection_of(job));
}
