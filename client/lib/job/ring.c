#include "client/lib/job/ring.h"

#include "client/lib/job/read_ahead.h"

/* One is being read into, one computed, and one written out. */
#define FEWEST_SLOTS 3

/* With threads, there is a slot for each to read into, and these: enough to keep a GPU's bus busy, and some
 * so that one slow read does not stop the other threads. */
#define SENT_SLOTS 4
#define SPARE_SLOTS 4

/* Small pieces stay in the cache between the callback and the device, and have few pages to fault in. */
#define PIECE_BYTES RP_MIB
#define SMALLEST_JOB_BYTES (16 * PIECE_BYTES)
#define LARGEST_RING_BYTES (16 * RP_MIB) /* which only very long rows would need */
#define LARGEST_THREADED_RING_BYTES (64 * RP_MIB)
#define ALIGNMENT (4 * RP_KIB)

/* With threads, the limit is how many pieces the caller's thread can send and write, so a long stream has
 * larger ones. */
#define LARGE_PIECE_BYTES (2 * RP_MIB)
#define LONG_STREAM_BYTES (512 * RP_MIB)

/* Faulting in and pinning a byte costs about as much as reading twenty on eight threads, so slots beyond the
 * fewest take at most this share of the input. */
#define RING_SHARE 8

/* Where rows are not contiguous, a callback moves one run for each sample of a row. */
#define SHORTEST_RUN_BYTES (16 * RP_KIB)

/* A piece grows until its halo is at most this share of it. */
#define HALO_SHARE 8

/* A stream that cannot start again is left to striping, whose ranges outlive a daemon's restart. */
bool rp_ring_may_help(const rowpipe_job *job)
{
    const struct rp_client_channel *channel = &job->session->channel;
    return job->kind == RP_JOB_STREAM && job->stream.repeatable && !job->stream.may_pause &&
           job->input.size >= SMALLEST_JOB_BYTES && channel->endpoints.count == 1 &&
           rp_channel_is_local(channel) && channel->wire_version >= 2;
}

static uint64_t halo_rows(const rowpipe_job *job)
{
    const rowpipe_result *plan = &job->result->exported;
    return rp_min(plan->halo_before, job->end_row) + rp_min(plan->halo_after, job->end_row);
}

static uint64_t piece_bytes(const rowpipe_job *job)
{
    return job->stream.read_threads && job->input.size >= LONG_STREAM_BYTES ? LARGE_PIECE_BYTES : PIECE_BYTES;
}

static uint64_t piece_rows(const rowpipe_job *job)
{
    const rowpipe_result *plan = &job->result->exported;
    const uint64_t row_bytes =
        rp_max(rp_bytes_of_rows(&job->input, 1), rp_bytes_of_rows(&job->output, rp_job_maps_rows(job)));
    const uint64_t run_rows = job->numbering.inner > 1 ? SHORTEST_RUN_BYTES / job->input.sample_bytes : 1;
    const uint64_t fewest = rp_max(run_rows, HALO_SHARE * halo_rows(job));
    return rp_min(rp_max(rp_divide_up(piece_bytes(job), rp_max(row_bytes, 1)), fewest), plan->chunk_rows);
}

static void add_to_slot(rowpipe_job *job, struct rp_client_array *array, uint64_t rows)
{
    array->slot_offset = job->slot_bytes;
    job->slot_bytes += rp_round_up(rp_bytes_of_rows(array, rows), ALIGNMENT);
}

static void lay_out_slot(rowpipe_job *job, uint64_t rows)
{
    add_to_slot(job, &job->input, rows + halo_rows(job));
    for (size_t i = 0; i < job->operand_count; i++)
        if (rp_operand_is_in_data_frames(job, i))
            add_to_slot(job, &job->operands[i].array, rows + halo_rows(job));
    add_to_slot(job, &job->output, rp_job_maps_rows(job) ? rows : 0);
}

/* The session keeps the memory for its next stream. */
static bool reserve(struct rp_session *session, size_t size)
{
    if (session->ring && session->ring->size >= size)
        return true;
    if (session->ring)
        rp_region_free(session->ring);
    struct rp_error ignored;
    return (session->ring = rp_region_create(&session->regions, size, &ignored));
}

/* False if even the fewest would be too large. */
static bool count_slots(rowpipe_job *job)
{
    job->slots = job->most_sent = FEWEST_SLOTS;
    if (!job->stream.read_threads)
        return job->slot_bytes <= LARGEST_RING_BYTES / FEWEST_SLOTS;
    const uint64_t wanted = rp_min(job->stream.read_threads, RP_MOST_READ_THREADS) + SENT_SLOTS + SPARE_SLOTS;
    const uint64_t room = rp_min(job->input.size / RING_SHARE, LARGEST_THREADED_RING_BYTES);
    job->slots = (unsigned)rp_max(rp_min(wanted, room / job->slot_bytes), FEWEST_SLOTS);
    job->most_sent = (unsigned)rp_min(SENT_SLOTS, job->slots - 1);
    return job->slot_bytes <= rp_max(room, LARGEST_RING_BYTES) / job->slots;
}

bool rp_ring_begin(rowpipe_job *job)
{
    if (!rp_ring_may_help(job))
        return false;
    const uint64_t rows = piece_rows(job);
    lay_out_slot(job, rows);
    if (!count_slots(job) || !reserve(job->session, job->slots * job->slot_bytes))
        return false;
    job->ring = job->session->ring;
    job->result->exported.chunk_rows = rows;
    return true;
}

bool rp_ring_has_room(const rowpipe_job *job)
{
    return job->attempt.rows_sent - job->attempt.rows_received <
           job->most_sent * job->result->exported.chunk_rows;
}

uint64_t rp_ring_offset(const rowpipe_job *job, const struct rp_client_array *array, uint64_t first_row)
{
    return first_row / job->result->exported.chunk_rows % job->slots * job->slot_bytes + array->slot_offset;
}

uint8_t *rp_ring_address(const rowpipe_job *job, const struct rp_client_array *array, uint64_t first_row)
{
    return job->ring->base + rp_ring_offset(job, array, first_row);
}
