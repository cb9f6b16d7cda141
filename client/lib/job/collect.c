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

static bool gathers(const rowpipe_job *job)
{
    return job->result->exported.gathers;
}

static uint64_t gathered_items(const rowpipe_job *job)
{
    const rowpipe_result *result = &job->result->exported;
    return result->array.rank > result->axes.count ? result->array.shape[0] : 1;
}

/* Whether the result's rows are. A total, or what was gathered, still comes as a payload. */
static bool is_in_ring(const rowpipe_job *job)
{
    return job->ring && rp_job_maps_rows(job);
}

static bool expects_frames(const rowpipe_job *job)
{
    return !rp_job_only_plans(job) &&
           (!rp_array_region(&job->output) || (!gathers(job) && rp_feed_has_data_frames(job)));
}

/* Whether a payload goes whole to the result's scratch, and on from there. */
static bool is_staged(const rowpipe_job *job, uint64_t rows)
{
    const struct rp_row_view *held = job->output.held;
    return job->kind == RP_JOB_STREAM || job->output.scattered || (held->base && rows < held->span.count);
}

static bool write_piece(const rowpipe_job *job, uint64_t first, uint64_t rows, const void *piece,
                        struct rp_error *error)
{
    rowpipe_error failure = {0};
    if (job->stream.write(job->stream.context, first, rows, piece, &failure))
        return true;
    rp_import_error(&failure, "write", error);
    return false;
}

/* The daemon sizes these frames by the items, so one may hold more than a stream's piece does. */
static void finish_gathered_frame(rowpipe_job *job)
{
    const uint64_t first = job->attempt.items_received, count = job->attempt.rows_arriving;
    job->attempt.items_received += count;
    for (uint64_t done = 0, items; job->kind == RP_JOB_STREAM && done < count; done += items) {
        items = rp_min(count - done, job->result->exported.chunk_rows);
        if (!write_piece(job, first + done, items,
                         job->output.frame.data + rp_bytes_of_rows(&job->output, done), &job->failure)) {
            rp_job_abandon(job);
            return;
        }
    }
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
    } else if (job->kind == RP_JOB_STREAM &&
               !write_piece(job, first, rows,
                            job->ring ? rp_ring_address(job, &job->output, first) : frame.base,
                            &job->failure)) {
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
        (gathers(job) ? finish_gathered_frame : finish_frame)(job);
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

static bool are_due(const rowpipe_job *job, const Rowpipe__Rows *rows)
{
    const struct rp_attempt *attempt = &job->attempt;
    if (gathers(job))
        return rows->first == attempt->items_received && rows->count &&
               rows->count <= gathered_items(job) - attempt->items_received;
    const uint64_t given = rp_feed_has_data_frames(job) ? attempt->rows_sent : job->end_row;
    /* In a ring, a result must be that of one whole slot. */
    const uint64_t most = rp_min(given - attempt->rows_received,
                                 job->ring ? job->result->exported.chunk_rows : attempt->chunk_rows);
    const uint64_t least = job->ring ? rp_max(most, 1) : !is_total(job) || job->numbering.rows;
    return rows->first == attempt->rows_received && rows->count >= least && rows->count <= most;
}

static bool check_rows(const rowpipe_job *job, const Rowpipe__Rows *rows, struct rp_error *error)
{
    const struct rp_attempt *attempt = &job->attempt;
    if (!attempt->chunk_rows || attempt->total_received || !expects_frames(job))
        return rp_bad_reply(error, "a result that was not due");
    return are_due(job, rows) ||
           rp_bad_reply(error, "%" PRIu64 " rows from row %" PRIu64 ", which were not due", rows->count,
                        rows->first);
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
    } else if (gathers(job)) {
        rp_cursor_init_bytes(&attempt->arriving, output->data + rp_bytes_of_rows(output, rows->first), bytes);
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

bool rp_collect_progress(rowpipe_job *job, const Rowpipe__Progress *progress, struct rp_error *error)
{
    struct rp_attempt *attempt = &job->attempt;
    if (job->failed)
        return true;
    const bool is_fed = attempt->chunk_rows && rp_feed_has_data_frames(job);
    if (!attempt->chunk_rows || !gathers(job) || !(progress->done >= 0 && progress->done <= 1) ||
        (is_fed && progress->rows_taken > attempt->rows_sent))
        return rp_bad_reply(error, "progress that was not due");
    while (is_fed && attempt->rows_received < progress->rows_taken) {
        attempt->rows_received =
            rp_min(attempt->rows_received + job->result->exported.chunk_rows, job->end_row);
        rp_feed_free_slot(job);
    }
    if (job->options.progress)
        job->options.progress(job->options.progress_context, progress->done);
    return true;
}

static bool is_whole(const rowpipe_job *job)
{
    if (!expects_frames(job))
        return true;
    if (gathers(job))
        return job->attempt.items_received == gathered_items(job);
    if (is_total(job) && !rp_array_region(&job->output))
        return job->attempt.total_received;
    return job->attempt.rows_received == job->end_row;
}

bool rp_collect_end(rowpipe_job *job, struct rp_error *error)
{
    if (!job->attempt.chunk_rows || !is_whole(job))
        return rp_bad_reply(error, "success before the whole result");
    /* Only now, so that no retry repeats it. */
    return job->kind != RP_JOB_STREAM || !is_total(job) ||
           write_piece(job, 0, 1, job->output.frame.data, error);
}
