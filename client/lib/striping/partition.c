#include "client/lib/striping/partition.h"

#include "client/lib/striping/range.h"

/* Below this, waking threads and asking for the plan cost about what they save. */
#define SMALLEST_JOB_BYTES (8 * RP_MIB)

/* The job ends with its last range, so each stripe gets several, down to a size that still pays for its
 * request. */
#define RANGES_PER_STRIPE 8
#define SMALLEST_RANGE_BYTES RP_MIB

/* What each range repeats, which is the halo, the shared operands and a total's sums, is at most this share.
 */
#define REPEATED_SHARE 8

/* Beside one for each stripe: a stream's range that is being read, and one that is being written. */
#define SPARE_RANGES 2

/* A stream's ranges together hold this many chunks for each daemon, however many stripes there are. */
#define STREAM_CHUNKS 2

/* Where rows are not contiguous, a stream's callbacks move a run for each sample of a row. */
#define SHORTEST_RUN_BYTES (4 * RP_KIB)

struct job_traffic {
    uint64_t all, framed;
    bool has_gpu_array;
};

static void count(struct job_traffic *traffic, const struct rp_client_array *array)
{
    traffic->has_gpu_array |= rp_array_is_on_gpu(array);
    traffic->all += array->size;
    traffic->framed += rp_array_region(array) ? 0 : array->size;
}

/* A part cannot use a region, so on one daemon striping pays only if much must cross the socket anyway. And
 * each stripe needs its own copy of the kept operands. */
bool rp_partition_may_help(const rowpipe_job *job, unsigned stripes)
{
    const struct rp_client_channel *channel = &job->session->channel;
    if (job->stream.may_pause)
        return job->end_row > 0;
    if (stripes < 2 || job->kind == RP_JOB_EXPLAIN || job->end_row < 2)
        return false;
    struct job_traffic traffic = {0};
    count(&traffic, &job->input);
    count(&traffic, &job->output);
    /* Until the plan tells, a result is taken to be like the last. A wrong guess costs one round trip. */
    if (job->kind == RP_JOB_IN_MEMORY && !job->output.data)
        count(&traffic, &(struct rp_client_array){.size = job->session->last_result_bytes});
    for (size_t i = 0; i < job->operand_count; i++)
        count(&traffic, &job->operands[i].array);
    const uint64_t bytes = channel->endpoints.count > 1 ? traffic.all : traffic.framed;
    return !traffic.has_gpu_array && bytes >= SMALLEST_JOB_BYTES && bytes >= traffic.all / 3 &&
           bytes / stripes >= rp_kept_set_bytes(job->kept);
}

/* A range is one piece. */
static struct rp_partition partition_stream(const rowpipe_job *job, unsigned stripes, uint64_t row_bytes,
                                            uint64_t fewest)
{
    const struct rp_client_channel *channel = &job->session->channel;
    const uint64_t chunk_rows = job->result->exported.chunk_rows, ring_size = stripes + SPARE_RANGES;
    const uint64_t room =
        STREAM_CHUNKS * channel->endpoints.count * rp_max(channel->chunk_bytes / row_bytes, 1);
    const uint64_t inner = job->numbering.inner;
    const uint64_t run_rows = inner > 1 ? SHORTEST_RUN_BYTES / job->input.sample_bytes : 1;
    uint64_t rows = rp_max(rp_min(rp_max(room / ring_size, run_rows), chunk_rows), fewest);
    /* Where a chunk holds whole outer indices, so must a piece: only then can a pipe give it, or take it. */
    if (inner > 1 && inner <= chunk_rows && rows < chunk_rows)
        rows = rp_min(rp_round_up(rows, inner), chunk_rows);
    if (rows <= chunk_rows && room / rows > SPARE_RANGES)
        return (struct rp_partition){rows, rp_min(room / rows, ring_size)};
    return (struct rp_partition){job->stream.may_pause ? chunk_rows : 0, SPARE_RANGES};
}

/* It depends on nothing that varies between runs, so a total's bits repeat. */
struct rp_partition rp_partition_choose(const rowpipe_job *job, unsigned stripes)
{
    const rowpipe_result *plan = &job->result->exported;
    if (plan->gathers)
        return (struct rp_partition){0};
    uint64_t row_bytes = rp_bytes_of_rows(&job->input, 1), repeated_bytes = rp_range_sums_bytes(job);
    for (size_t i = 0; i < job->operand_count; i++) {
        const struct rp_client_array *array = &job->operands[i].array;
        row_bytes += plan->roles[i]->streamed_length ? rp_bytes_of_rows(array, 1) : 0;
        repeated_bytes += plan->roles[i]->shared ? array->size : 0;
    }
    row_bytes = rp_max(rp_max(row_bytes, plan->total ? 0 : rp_bytes_of_rows(&job->output, 1)), 1);
    const uint64_t fewest =
        REPEATED_SHARE * (rp_min(plan->halo_before, job->end_row) + rp_min(plan->halo_after, job->end_row)) +
        REPEATED_SHARE * repeated_bytes / row_bytes;
    if (job->kind == RP_JOB_STREAM)
        return partition_stream(job, stripes, row_bytes, fewest);

    const uint64_t share = rp_divide_up(job->end_row, (uint64_t)RANGES_PER_STRIPE * stripes);
    const uint64_t smallest = rp_divide_up(SMALLEST_RANGE_BYTES, row_bytes);
    const uint64_t rows = rp_max(rp_max(rp_min(share, plan->chunk_rows), smallest), fewest);
    return (struct rp_partition){rows, rp_divide_up(job->end_row, rows)};
}
