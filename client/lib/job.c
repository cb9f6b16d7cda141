#include "client/lib/job.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"
#include "client/lib/deadline.h"
#include "client/lib/ports.h"
#include "client/lib/ring.h"
#include "client/lib/spread.h"

/* The arguments that every way to start a job shares. */
struct order {
    enum rp_job_kind kind;
    const char *chain;
    const rowpipe_array *input;
    int axis;
    const rowpipe_job_options *options;
    const rowpipe_stream *stream;
};

void rp_job_destroy(rowpipe_job *job)
{
    rp_list_remove(&job->link);
    rp_spread_destroy(job->spread);
    if (job->result)
        rowpipe_result_free(&job->result->exported);
    rp_ports_destroy(job);
    rp_kept_set_drop(job->kept);
    free(job->piece.data);
    free(job);
}

void rp_jobs_destroy(rowpipe_connection *connection)
{
    RP_LIST_EACH (link, &connection->jobs)
        rp_job_destroy(RP_CONTAINER(link, rowpipe_job, link));
}

static bool describe(rowpipe_job *job, const struct order *order, struct rp_error *error)
{
    struct rp_numbering *numbering = &job->numbering;
    if (!rp_import_options(order->options, &job->options, sizeof job->options, "rowpipe_job_options",
                           error) ||
        !rp_import_array(order->input, &numbering->shape, &job->input.size, error) ||
        !rp_shape_axis(&numbering->shape, order->axis, &numbering->axis, error))
        return false;
    if ((unsigned)job->options.precision > ROWPIPE_PRECISION_F64)
        return rp_fail(error, RP_INVALID, "the precision, %d, is no rowpipe_precision",
                       (int)job->options.precision);

    job->type = (enum rp_type)order->input->type;
    job->fortran = order->input->fortran;
    rp_numbering_set_order(numbering, job->fortran);
    job->end_row = numbering->rows;
    job->input.length = numbering->shape.extents[numbering->axis];
    job->input.sample_bytes = rp_type_size(job->type);
    return true;
}

static bool attach_stream(rowpipe_job *job, const rowpipe_stream *stream, struct rp_error *error)
{
    if (!rp_import_options(stream, &job->stream, sizeof job->stream, "rowpipe_stream", error))
        return false;
    if (!job->stream.read || !job->stream.write)
        return rp_fail(error, RP_INVALID, "a stream needs a read and a write callback");
    if (job->options.result)
        return rp_fail(error, RP_INVALID, "a stream's result goes to its write callback, not to memory");
    return true;
}

static rowpipe_job *allocate(rowpipe_connection *connection, const char *chain, struct rp_kept_set *kept,
                             struct rp_error *error)
{
    const size_t chain_size = strlen(chain) + 1;
    rowpipe_job *job = calloc(1, sizeof *job + chain_size);
    if (!job) {
        rp_out_of_memory(error);
        return NULL;
    }
    rp_exchange_init(&job->exchange, &rp_job_exchange, connection);
    rp_list_append(&connection->jobs, &job->link);
    memcpy(job->chain, chain, chain_size);
    job->kept = rp_kept_set_hold(kept);
    return job;
}

static rowpipe_job *create(rowpipe_connection *connection, const struct order *order, struct rp_error *error)
{
    if (!order->chain) {
        rp_error_set(error, RP_INVALID, "the chain is NULL");
        return NULL;
    }
    rowpipe_job *job = allocate(connection, order->chain, connection->keeper.current, error);
    if (!job)
        return NULL;
    job->kind = order->kind;
    if (describe(job, order, error) &&
        (job->kind != RP_JOB_STREAM || attach_stream(job, order->stream, error)) &&
        rp_ports_attach(job, order->input->data, error))
        return job;
    rp_job_destroy(job);
    return NULL;
}

rowpipe_job *rp_job_create_part(const rowpipe_job *whole, rowpipe_connection *connection, uint64_t first_row,
                                uint64_t end_row, struct rp_error *error)
{
    rowpipe_job *part = allocate(connection, whole->chain, whole->kept, error);
    if (!part)
        return NULL;
    part->is_part = true;
    part->type = whole->type;
    part->fortran = whole->fortran;
    part->numbering = whole->numbering;
    part->first_row = first_row;
    part->end_row = end_row;
    part->options = whole->options;
    part->in_place = whole->in_place;
    part->deadline_ns = whole->deadline_ns;
    rp_job_reset_attempt(part);
    if ((part->result = rp_result_borrow(whole->result, error)) && rp_ports_borrow(part, whole, error))
        return part;
    rp_job_destroy(part);
    return NULL;
}

/* A job is taken to last as long as the one before, and its caller is awake from a little before then. */
static void expect_end(rowpipe_job *job)
{
    rowpipe_connection *connection = job->exchange.connection;
    const uint64_t lead_ns = rp_min(connection->last_job_ns, RP_SPIN_NS * 3 / 4);
    job->submitted_ns = rp_now_ns();
    rp_spin_from(&connection->spinner, job->submitted_ns + connection->last_job_ns - lead_ns);
}

static rowpipe_job *submit(rowpipe_connection *connection, const struct order *order, rowpipe_error *error)
{
    struct rp_error failure;
    rowpipe_job *job = create(connection, order, &failure);
    if (!job)
        return rp_export_error(&failure, error);
    job->scouts = rp_ring_may_help(job) || rp_may_spread(job);
    rp_deadline_start(job);
    expect_end(job);
    rp_exchange_start(&job->exchange);
    rp_connection_advance(connection);
    return job;
}

static rowpipe_result *run(rowpipe_connection *connection, const struct order *order, rowpipe_error *error)
{
    rowpipe_job *job = submit(connection, order, error);
    return job ? rowpipe_wait(job, error) : NULL;
}

rowpipe_job *rowpipe_submit(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                            int axis, const rowpipe_job_options *options, rowpipe_error *error)
{
    return submit(connection, &(struct order){RP_JOB_IN_MEMORY, chain, input, axis, options, NULL}, error);
}

rowpipe_result *rowpipe_run(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                            int axis, const rowpipe_job_options *options, rowpipe_error *error)
{
    return run(connection, &(struct order){RP_JOB_IN_MEMORY, chain, input, axis, options, NULL}, error);
}

rowpipe_result *rowpipe_explain(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                                int axis, const rowpipe_job_options *options, rowpipe_error *error)
{
    return run(connection, &(struct order){RP_JOB_EXPLAIN, chain, input, axis, options, NULL}, error);
}

rowpipe_result *rowpipe_run_stream(rowpipe_connection *connection, const char *chain,
                                   const rowpipe_array *input, int axis, const rowpipe_stream *stream,
                                   const rowpipe_job_options *options, rowpipe_error *error)
{
    return run(connection, &(struct order){RP_JOB_STREAM, chain, input, axis, options, stream}, error);
}

bool rowpipe_poll(rowpipe_job *job, int timeout_ms)
{
    return rp_connection_poll(&job->exchange, timeout_ms);
}

bool rowpipe_has_ended(const rowpipe_job *job)
{
    return job->exchange.phase == RP_IDLE;
}

rowpipe_result *rowpipe_wait(rowpipe_job *job, rowpipe_error *error)
{
    rp_connection_wait(&job->exchange);
    job->exchange.connection->last_job_ns = rp_now_ns() - job->submitted_ns;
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

void rp_job_cancel(rowpipe_job *job)
{
    static const struct rp_error cancelled = {RP_CANCELLED, "the job was cancelled"};
    struct rp_exchange *exchange = &job->exchange;
    if (exchange->phase == RP_IDLE)
        return;
    job->cancelled = true;
    if (exchange->opened && job->options.bounded_cancel)
        rp_deadline_hasten(job);
    if (exchange->phase == RP_SPREAD)
        rp_spread_stop(job, &cancelled);
    else if (exchange->opened)
        rp_exchange_want_turn(exchange);
    else
        rp_exchange_end(exchange, &cancelled);
}

void rowpipe_cancel(rowpipe_job *job)
{
    if (job->exchange.phase == RP_IDLE)
        return;
    rp_job_cancel(job);
    rp_connection_advance(job->exchange.connection);
}
