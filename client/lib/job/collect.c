#include "client/lib/job/collect.h"

#include <inttypes.h>

#include "client/lib/job/feed.h"
#include "client/lib/job/ring.h"
#include "client/lib/transport/convert.h"

/* A run that is read into place costs a system call, which is worth a copy of about this much. */
#define SHORTEST_RUN (8 * RP_KIB)
#define BOUNCE_BYTES (128 * RP_KIB)

static bool is_total(const rowpipe_job *job)
{
    return job->result->exported.total != ROWPIPE_TOTAL_NONE;
}

/* Whether the result's rows are. A total still comes as a payload. */
static bool is_in_ring(const rowpipe_job *job)
{
    return job->ring && !is_total(job);
}

static bool expects_frames(const rowpipe_job *job)
{
    return !rp_job_only_plans(job) && (!rp_array_region(&job->output) || rp_feed_has_data_frames(job));
}

/* Whether a payload goes whole to the result's scratch, and on from there. */
static bool is_staged(const rowpipe_job *job, uint64_t rows)
{
    const struct rp_row_view *held = job->output.held;
    return job->kind == RP_JOB_STREAM || job->output.scattered || (held->base && rows < held->span.count);
}

static bool write_piece(const rowpipe_job *job, uint64_t first, uint64_t rows, struct rp_error *error)
{
    rowpipe_error failure = {0};
    const void *piece = is_in_ring(job) ? rp_ring_address(job, &job->output, first) : job->output.frame.data;
    if (job->stream.write(job->stream.context, first, rows, piece, &failure))
        return true;
    rp_import_error(&failure, "write", error);
    return false;
}

static void finish_frame(rowpipe_job *job)
{
    struct rp_attempt *attempt = &job->attempt;
    const uint64_t first = attempt->rows_received, rows = attempt->rows_arriving;
    const struct rp_row_view frame = rp_packed_view(job, &job->output, job->output.frame.data, first, rows);
    attempt->rows_received += rows;
    if (is_total(job)) {
        attempt->total_received = attempt->rows_received == job->end_row;
    } else if (job->output.scattered) {
        const struct rp_scattered whole = rp_array_scattered(job, &job->output);
        rp_scatter_items(job->output.data, &whole, frame.base, &frame.span, first, rows);
    } else if (job->output.held->base && is_staged(job, rows)) {
        rp_copy_rows(job->output.held, &frame, first, rows);
    } else if (job->kind == RP_JOB_STREAM && !write_piece(job, first, rows, &job->failure)) {
        rp_job_abandon(job);
    }
    if (job->ring)
        rp_feed_free_slot(job);
}

void rp_collect_payload(rowpipe_job *job)
{
    struct rp_attempt *attempt = &job->attempt;
    struct rp_decoder *decoder = &job->session->channel.decoder;
    struct rp_scratch *bounce = &job->output.frame;
    if (job->failed)
        return;
    if (attempt->bounced)
        rp_cursor_scatter(&attempt->arriving, bounce->data, attempt->bounced);
    attempt->bounced = 0;
    if (!attempt->arriving.left) {
        finish_frame(job);
        return;
    }

    const uint64_t scattered = rp_min(rp_cursor_scattered(&attempt->arriving, SHORTEST_RUN), BOUNCE_BYTES);
    if (!scattered) {
        const struct iovec run = rp_cursor_peek(&attempt->arriving);
        rp_decoder_route(decoder, run.iov_base, run.iov_len);
        rp_cursor_skip(&attempt->arriving, run.iov_len);
    } else if (rp_job_reserve(job, bounce, scattered)) {
        rp_decoder_route(decoder, bounce->data, scattered);
        attempt->bounced = scattered;
    }
}

static bool check_rows(const rowpipe_job *job, const Rowpipe__Rows *rows, struct rp_error *error)
{
    const struct rp_attempt *attempt = &job->attempt;
    if (!attempt->chunk_rows || attempt->total_received || !expects_frames(job))
        return rp_bad_reply(error, "a result that was not due");
    const uint64_t given = rp_feed_has_data_frames(job) ? attempt->rows_sent : job->end_row;
    /* In a ring, a result must be that of one whole slot. */
    const uint64_t most = rp_min(given - attempt->rows_received,
                                 job->ring ? job->result->exported.chunk_rows : attempt->chunk_rows);
    const uint64_t least = job->ring ? rp_max(most, 1) : !is_total(job) || job->numbering.rows;
    if (rows->first != attempt->rows_received || rows->count < least || rows->count > most)
        return rp_bad_reply(error, "%" PRIu64 " rows from row %" PRIu64 ", which were not due", rows->count,
                            rows->first);
    return true;
}

static uint64_t bytes_due(const rowpipe_job *job, const Rowpipe__Rows *rows)
{
    if (rp_array_region(&job->output) || is_in_ring(job))
        return 0;
    const bool is_last = rows->first + rows->count == job->end_row;
    return rp_bytes_of_rows(&job->output, is_total(job) ? is_last : rows->count);
}

bool rp_collect_rows(rowpipe_job *job, const Rowpipe__Rows *rows, struct rp_error *error)
{
    struct rp_attempt *attempt = &job->attempt;
    struct rp_client_array *output = &job->output;
    if (job->failed)
        return true; /* the payload is discarded */
    if (!check_rows(job, rows, error))
        return false;
    const uint64_t bytes = bytes_due(job, rows), payload_bytes = job->session->channel.decoder.payload_bytes;
    if (payload_bytes != bytes)
        return rp_bad_reply(error, "a payload of %" PRIu64 " bytes in place of %" PRIu64, payload_bytes,
                            bytes);

    if (is_staged(job, rows->count)) {
        if (!rp_job_reserve(job, &output->frame, bytes))
            return true;
        rp_cursor_init_bytes(&attempt->arriving, output->frame.data, bytes);
    } else if (output->held->base) {
        rp_cursor_init_bytes(&attempt->arriving, output->held->base, bytes);
    } else if (is_total(job) || !bytes) {
        rp_cursor_init_bytes(&attempt->arriving, output->data, bytes);
    } else {
        const struct rp_row_view array = rp_array_view(job, output, rows->first, rows->count);
        rp_cursor_init(&attempt->arriving, array.base, &array.span, array.sample_bytes);
    }
    job->spent |= job->in_place;
    attempt->rows_arriving = rows->count;
    rp_collect_payload(job);
    return true;
}

static bool is_whole(const rowpipe_job *job)
{
    if (!expects_frames(job))
        return true;
    if (is_total(job) && !rp_array_region(&job->output))
        return job->attempt.total_received;
    return job->attempt.rows_received == job->end_row;
}

bool rp_collect_end(rowpipe_job *job, struct rp_error *error)
{
    if (!job->attempt.chunk_rows || !is_whole(job))
        return rp_bad_reply(error, "success before the whole result");
    /* Only now, so that no retry repeats it. */
    return job->kind != RP_JOB_STREAM || !is_total(job) || write_piece(job, 0, 1, error);
}
