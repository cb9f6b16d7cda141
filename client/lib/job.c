#include "client/lib/job.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"

/* The arguments that every way to start a job shares. */
struct order {
    enum rp_job_kind kind;
    const char *chain;
    const rowpipe_array *input;
    int axis;
    const rowpipe_job_options *options;
    const rowpipe_stream *stream;
};

static void destroy(rowpipe_job *job)
{
    rp_list_remove(&job->link);
    if (job->result)
        rowpipe_result_free(&job->result->exported);
    free(job->input.buffer);
    free(job->output.buffer);
    free(job);
}

void rp_jobs_destroy(rowpipe_connection *connection)
{
    RP_LIST_EACH (link, &connection->jobs)
        destroy(RP_CONTAINER(link, rowpipe_job, link));
}

static bool describe(rowpipe_job *job, const struct order *order, struct rp_error *error)
{
    if (!rp_import_options(order->options, &job->options, sizeof job->options, "rowpipe_job_options",
                           error) ||
        !rp_import_array(order->input, &job->shape, &job->input.size, error) ||
        !rp_shape_axis(&job->shape, order->axis, &job->axis, error))
        return false;
    if ((unsigned)job->options.precision > ROWPIPE_DOUBLE)
        return rp_fail(error, RP_INVALID, "the precision, %d, is no rowpipe_precision",
                       (int)job->options.precision);

    job->type = (enum rp_type)order->input->type;
    job->fortran = order->input->fortran;
    const struct rp_layout layout = rp_layout_of(&job->shape, job->axis, job->fortran);
    job->rows = layout.outer * layout.inner;
    job->inner = layout.inner;
    job->input.length = layout.length;
    job->input.sample_bytes = rp_type_size(job->type);
    return true;
}

/* Notes the shared buffer that the port lies in, if there is one. */
static bool find_region(rowpipe_job *job, struct rp_port *port, const char *name, struct rp_error *error)
{
    struct rp_region *region = port->size ? rp_region_find(job->exchange.connection, port->data) : NULL;
    if (!region)
        return true;
    const size_t room = (size_t)(region->base + region->size - port->data);
    if (port->size > room)
        return rp_fail(error, RP_INVALID, "the %s has %" PRIu64 " bytes, but its buffer ends after %zu", name,
                       port->size, room);
    port->region = region->descriptor >= 0 ? region : NULL;
    return true;
}

static bool overlap(const struct rp_port *a, const struct rp_port *b)
{
    const uintptr_t at_a = (uintptr_t)a->data, at_b = (uintptr_t)b->data;
    return a->size && b->size && (at_a <= at_b ? at_b - at_a < a->size : at_a - at_b < b->size);
}

static bool attach_memory(rowpipe_job *job, void *input, struct rp_error *error)
{
    job->input.data = input;
    job->output.data = job->options.result;
    job->output.size = job->options.result_size;
    if (!job->input.data && job->input.size)
        return rp_fail(error, RP_INVALID, "the input's data is NULL");
    if (!job->output.data && job->output.size)
        return rp_fail(error, RP_INVALID, "result_size is set, but result is NULL");
    if (overlap(&job->input, &job->output))
        return rp_fail(error, RP_INVALID, "the result's memory overlaps the input");
    if (!find_region(job, &job->input, "input", error) ||
        !find_region(job, &job->output, "result's memory", error))
        return false;
    /* A device needs whole samples. The result's are not known yet: see withdraw_guess in attempt.c. */
    if ((uintptr_t)input % job->input.sample_bytes)
        job->input.region = NULL;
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
    job->waits_for_acceptance = true;
    return true;
}

static rowpipe_job *create(rowpipe_connection *connection, const struct order *order, struct rp_error *error)
{
    if (!order->chain) {
        rp_error_set(error, RP_INVALID, "the chain is NULL");
        return NULL;
    }
    const size_t chain_size = strlen(order->chain) + 1;
    rowpipe_job *job = calloc(1, sizeof *job + chain_size);
    if (!job) {
        rp_out_of_memory(error);
        return NULL;
    }
    rp_exchange_init(&job->exchange, &rp_job_exchange, connection);
    rp_list_append(&connection->jobs, &job->link);
    memcpy(job->chain, order->chain, chain_size);
    job->kind = order->kind;

    if (describe(job, order, error) &&
        (job->kind != RP_JOB_IN_MEMORY || attach_memory(job, order->input->data, error)) &&
        (job->kind != RP_JOB_STREAM || attach_stream(job, order->stream, error)))
        return job;
    destroy(job);
    return NULL;
}

static rowpipe_job *submit(rowpipe_connection *connection, const struct order *order, rowpipe_error *error)
{
    struct rp_error failure;
    rowpipe_job *job = create(connection, order, &failure);
    if (!job)
        return rp_export_error(&failure, error);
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

rowpipe_result *rowpipe_wait(rowpipe_job *job, rowpipe_error *error)
{
    rp_connection_wait(&job->exchange);
    rowpipe_result *result = NULL;
    if (job->exchange.error.code == RP_OK) {
        result = &job->result->exported;
        job->result = NULL;
    } else {
        rp_export_error(&job->exchange.error, error);
    }
    destroy(job);
    return result;
}

void rowpipe_cancel(rowpipe_job *job)
{
    struct rp_exchange *exchange = &job->exchange;
    if (exchange->phase == RP_IDLE)
        return;
    job->cancelled = true;
    if (exchange->opened)
        rp_exchange_want_turn(exchange);
    else
        rp_exchange_end(exchange, &(struct rp_error){RP_CANCELLED, "the job was cancelled"});
    rp_connection_advance(exchange->connection);
}
