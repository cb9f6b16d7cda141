/* A job's part on the wire: its request, its frames both ways, and what follows its status. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/lib/boundary.h"
#include "client/lib/connection.h"
#include "client/lib/job.h"
#include "common/text.h"

/* Up to here a job sends its frame ahead of the acceptance. Past it a round trip hardly counts, and a frame
 * sent in vain would. */
#define SMALL_JOB_BYTES (512 * RP_KIB)

/* A run that is read into place costs a system call, which is worth a copy of about this much. */
#define SHORTEST_RUN (8 * RP_KIB)
#define BOUNCE_BYTES (128 * RP_KIB)

#define LARGEST_SAMPLE 16

static rowpipe_job *job_of(struct rp_exchange *exchange)
{
    return RP_CONTAINER(exchange, rowpipe_job, exchange);
}

/* Gives up, with `failure` filled. The job still ends by the daemon's status, which frees its memory. */
static void abandon(rowpipe_job *job)
{
    job->failed = true;
    rp_exchange_want_turn(&job->exchange);
}

static void abandon_for_callback(rowpipe_job *job, const char *callback, const rowpipe_error *error)
{
    rp_import_error(error, callback, &job->failure);
    abandon(job);
}

static uint64_t bytes_of(const struct rp_port *port, uint64_t rows)
{
    return rows * port->length * port->sample_bytes;
}

static bool reserve(rowpipe_job *job, struct rp_port *port, size_t size)
{
    if (port->buffer && size <= port->buffer_size)
        return true;
    free(port->buffer);
    port->buffer = malloc(rp_max(size, 1));
    port->buffer_size = size;
    if (!port->buffer) {
        rp_error_set(&job->failure, RP_FAILED, "out of memory for a piece of %s", rp_bytes_text(size).text);
        abandon(job);
    }
    return port->buffer != NULL;
}

static void walk_rows(const rowpipe_job *job, const struct rp_port *port, uint64_t first, uint64_t count,
                      struct rp_walk *walk)
{
    const bool packed = job->kind == RP_JOB_STREAM;
    const struct rp_span span = {port->length, job->inner, first, count, packed};
    rp_walk_init(walk, packed ? port->buffer : port->data, &span, port->sample_bytes);
}

/* ---- Sending ---- */

static bool has_rows_to_send(const rowpipe_job *job)
{
    return job->kind != RP_JOB_EXPLAIN && !job->input.region && job->attempt.rows_sent < job->rows;
}

static bool read_piece(rowpipe_job *job, uint64_t first, uint64_t count)
{
    if (!reserve(job, &job->input, bytes_of(&job->input, count)))
        return false;
    job->spent = !job->stream.repeatable;
    rowpipe_error error = {0};
    if (job->stream.read(job->stream.context, first, count, job->input.buffer, &error))
        return true;
    abandon_for_callback(job, "read", &error);
    return false;
}

static void send_rows(rowpipe_job *job, uint64_t most)
{
    Rowpipe__Rows rows = ROWPIPE__ROWS__INIT;
    rows.first = job->attempt.rows_sent;
    rows.count = rp_min(most, job->rows - rows.first);
    if (job->kind == RP_JOB_STREAM && !read_piece(job, rows.first, rows.count))
        return;

    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = job->exchange.id;
    request.kind_case = ROWPIPE__REQUEST__KIND_DATA;
    request.data = &rows;
    struct rp_walk payload;
    walk_rows(job, &job->input, rows.first, rows.count, &payload);
    rp_outbox_add(&job->exchange.connection->outbox, &request, &payload);
    job->attempt.rows_sent += rows.count;
    if (has_rows_to_send(job))
        rp_exchange_want_turn(&job->exchange);
}

static void send_cancel(rowpipe_job *job)
{
    Rowpipe__Empty empty = ROWPIPE__EMPTY__INIT;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = job->exchange.id;
    request.kind_case = ROWPIPE__REQUEST__KIND_CANCEL;
    request.cancel = &empty;
    rp_outbox_add(&job->exchange.connection->outbox, &request, NULL);
    job->attempt.cancel_sent = true;
}

static Rowpipe__Place *place_of(const struct rp_port *port, Rowpipe__Place *place)
{
    if (!port->region)
        return NULL;
    rowpipe__place__init(place);
    place->region = port->region->number;
    place->offset = (uint64_t)(port->data - port->region->base);
    place->size = port->size;
    return place;
}

static bool may_send_ahead(const rowpipe_job *job)
{
    return has_rows_to_send(job) && !job->waits_for_acceptance &&
           job->input.size <= rp_min(SMALL_JOB_BYTES, job->exchange.connection->chunk_bytes) &&
           (!job->options.chunk_rows || job->rows <= job->options.chunk_rows);
}

static void send_job(rowpipe_job *job)
{
    struct rp_error error;
    if ((job->input.region && !rp_region_check_shared(job->input.region, &error)) ||
        (job->output.region && !rp_region_check_shared(job->output.region, &error))) {
        rp_exchange_end(&job->exchange, &error);
        return;
    }

    Rowpipe__Array input = ROWPIPE__ARRAY__INIT;
    input.type = (Rowpipe__Type)job->type;
    input.n_shape = job->shape.rank;
    input.shape = job->shape.extents;

    Rowpipe__Place input_place, result_place;
    Rowpipe__Job message = ROWPIPE__JOB__INIT;
    message.chain = job->chain;
    message.input = &input;
    message.axis = (int32_t)job->axis;
    message.fortran = job->fortran;
    message.precision = (Rowpipe__Precision)job->options.precision;
    message.input_place = place_of(&job->input, &input_place);
    message.result_place = place_of(&job->output, &result_place);
    message.chunk_rows = job->options.chunk_rows;
    message.explain = job->kind == RP_JOB_EXPLAIN;

    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.kind_case = ROWPIPE__REQUEST__KIND_JOB;
    request.job = &message;
    if (rp_exchange_open(&job->exchange, &request) && may_send_ahead(job))
        send_rows(job, job->rows);
}

static bool is_ready(struct rp_exchange *exchange)
{
    rowpipe_job *job = job_of(exchange);
    const bool input = !job->input.region || rp_region_is_settled(job->input.region);
    const bool output = !job->output.region || rp_region_is_settled(job->output.region);
    return input && output;
}

static void take_turn(struct rp_exchange *exchange)
{
    rowpipe_job *job = job_of(exchange);
    if (!exchange->opened)
        send_job(job);
    else if (!job->cancelled && !job->failed)
        send_rows(job, job->result->exported.chunk_rows);
    else if (!job->attempt.cancel_sent)
        send_cancel(job);
}

/* ---- Receiving ---- */

/* Finds the result its memory, or tells the stream what is coming. */
static bool prepare_output(rowpipe_job *job, struct rp_error *error)
{
    rowpipe_result *result = &job->result->exported;
    job->output.length = result->row_length;
    job->output.sample_bytes = rp_type_size((enum rp_type)result->array.type);
    if (job->kind == RP_JOB_EXPLAIN)
        return true;
    if (job->kind == RP_JOB_STREAM) {
        rowpipe_error failure = {0};
        if (!job->stream.begin || job->stream.begin(job->stream.context, result, &failure))
            return true;
        rp_import_error(&failure, "begin", error);
        return false;
    }

    const uint64_t bytes = rowpipe_array_bytes(&result->array);
    if (job->output.data && bytes > job->output.size)
        return rp_fail(error, RP_INVALID, "the result needs %" PRIu64 " bytes, but has room for %" PRIu64,
                       bytes, job->output.size);
    result->array.data = job->output.data;
    if (!job->output.data && !rp_result_allocate(job->result, error))
        return false;
    job->output.data = result->array.data;
    return true;
}

static bool receive_acceptance(rowpipe_job *job, const Rowpipe__Acceptance *acceptance,
                               struct rp_error *error)
{
    struct rp_attempt *attempt = &job->attempt;
    if (attempt->chunk_rows)
        return rp_bad_reply(error, "a second acceptance");
    if (!rp_acceptance_check(acceptance, job->rows, error))
        return false;
    if (job->result && !rp_result_matches(job->result, acceptance))
        return rp_bad_reply(error, "another shape or type of result than before the retry");
    attempt->chunk_rows = acceptance->chunk_rows;
    attempt->overreached = attempt->rows_sent > attempt->chunk_rows;

    if (job->result) {
        /* A stream's pieces never outgrow what it was told at first. */
        job->result->exported.chunk_rows = rp_min(job->result->exported.chunk_rows, attempt->chunk_rows);
    } else {
        Rowpipe__Reply *reply = rp_connection_keep_reply(job->exchange.connection);
        job->result = rp_result_create(reply, job->fortran, &job->failure);
        if (!job->result || !prepare_output(job, &job->failure))
            abandon(job);
    }
    if (has_rows_to_send(job))
        rp_exchange_want_turn(&job->exchange);
    return true;
}

static void finish_frame(rowpipe_job *job)
{
    struct rp_attempt *attempt = &job->attempt;
    rowpipe_error error = {0};
    if (job->kind == RP_JOB_STREAM && !job->stream.write(job->stream.context, attempt->rows_received,
                                                         attempt->rows_arriving, job->output.buffer, &error))
        abandon_for_callback(job, "write", &error);
    attempt->rows_received += attempt->rows_arriving;
}

/* Takes the part of a result frame that has arrived, and says where the next goes. */
static void receive_payload(struct rp_exchange *exchange)
{
    rowpipe_job *job = job_of(exchange);
    struct rp_attempt *attempt = &job->attempt;
    struct rp_decoder *decoder = &exchange->connection->decoder;
    if (job->failed)
        return;
    if (attempt->bounced)
        rp_walk_scatter(&attempt->arriving, job->output.buffer, attempt->bounced);
    attempt->bounced = 0;
    if (!attempt->arriving.left) {
        finish_frame(job);
        return;
    }

    const uint64_t scattered = rp_min(rp_walk_scattered(&attempt->arriving, SHORTEST_RUN), BOUNCE_BYTES);
    if (!scattered) {
        const struct iovec run = rp_walk_peek(&attempt->arriving);
        rp_decoder_route(decoder, run.iov_base, run.iov_len);
        rp_walk_skip(&attempt->arriving, run.iov_len);
    } else if (reserve(job, &job->output, scattered)) {
        rp_decoder_route(decoder, job->output.buffer, scattered);
        attempt->bounced = scattered;
    }
}

static bool expects_result_frames(const rowpipe_job *job)
{
    return job->kind != RP_JOB_EXPLAIN && !(job->input.region && job->output.region);
}

static bool receive_rows(rowpipe_job *job, const Rowpipe__Rows *rows, struct rp_error *error)
{
    struct rp_attempt *attempt = &job->attempt;
    if (job->failed)
        return true; /* the payload is discarded */
    if (!attempt->chunk_rows || !expects_result_frames(job))
        return rp_bad_reply(error, "a result that was not due");
    const uint64_t due = (job->input.region ? job->rows : attempt->rows_sent) - attempt->rows_received;
    if (rows->first != attempt->rows_received || !rows->count ||
        rows->count > rp_min(due, attempt->chunk_rows))
        return rp_bad_reply(error, "%" PRIu64 " rows from row %" PRIu64 ", which were not due", rows->count,
                            rows->first);
    const uint64_t bytes = job->output.region ? 0 : bytes_of(&job->output, rows->count);
    const uint64_t payload_bytes = job->exchange.connection->decoder.payload_bytes;
    if (payload_bytes != bytes)
        return rp_bad_reply(error, "a payload of %" PRIu64 " bytes in place of %" PRIu64, payload_bytes,
                            bytes);

    if (job->kind == RP_JOB_STREAM && !reserve(job, &job->output, bytes))
        return true;
    attempt->rows_arriving = rows->count;
    walk_rows(job, &job->output, rows->first, bytes ? rows->count : 0, &attempt->arriving);
    receive_payload(&job->exchange);
    return true;
}

static bool receive(struct rp_exchange *exchange, const Rowpipe__Reply *reply, struct rp_error *error)
{
    if (reply->kind_case == ROWPIPE__REPLY__KIND_ACCEPTANCE)
        return receive_acceptance(job_of(exchange), reply->acceptance, error);
    if (reply->kind_case == ROWPIPE__REPLY__KIND_RESULT)
        return receive_rows(job_of(exchange), reply->result, error);
    return rp_bad_reply(error, "a reply of the wrong kind");
}

/* ---- The end ---- */

static bool succeed(rowpipe_job *job, const Rowpipe__Status *status, struct rp_error *error)
{
    if (!job->attempt.chunk_rows || (expects_result_frames(job) && job->attempt.rows_received < job->rows))
        return rp_bad_reply(error, "success before the whole result");
    return rp_result_finish(job->result, status, error);
}

/* Two things are done on a guess, to save a round trip. If the refusal may be due to one, take it back. */
static bool withdraw_guess(rowpipe_job *job, enum rp_code refusal)
{
    if (refusal == RP_PROTOCOL && job->attempt.overreached) {
        job->waits_for_acceptance = true;
        return true;
    }
    /* The other is that the result's place is aligned for its samples. */
    if (refusal == RP_INVALID && !job->attempt.chunk_rows && job->output.region &&
        (uintptr_t)job->output.data % LARGEST_SAMPLE) {
        job->output.region = NULL;
        return true;
    }
    return false;
}

static void concluded(struct rp_exchange *exchange, const Rowpipe__Status *status)
{
    rowpipe_job *job = job_of(exchange);
    struct rp_error *error = &exchange->error;
    if (exchange->opened && !status && job->output.region && !rp_region_reclaim(job->output.region, error)) {
        rp_error_prefix(error, "the daemon was lost, and may still write to the result's buffer: ");
        return;
    }
    if (job->failed) {
        *error = job->failure;
        return;
    }
    if (status && error->code == RP_OK) {
        succeed(job, status, error);
        return;
    }

    const bool guessed_wrong = status && withdraw_guess(job, error->code);
    job->attempt = (struct rp_attempt){0};
    if (job->cancelled)
        rp_error_set(error, RP_CANCELLED, "the job was cancelled");
    else if (guessed_wrong)
        rp_exchange_start(exchange);
    else if (!job->spent)
        rp_exchange_retry(exchange);
}

const struct rp_exchange_type rp_job_exchange = {
    .is_ready = is_ready,
    .send = take_turn,
    .receive = receive,
    .receive_payload = receive_payload,
    .concluded = concluded,
};
