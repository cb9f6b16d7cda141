#include "daemon/engine/across.h"

#include <string.h>

#include "daemon/engine/convert.h"
#include "daemon/engine/region.h"

uint64_t rp_carry_bytes(const struct rp_job *job)
{
    const struct rp_plan *plan = rp_job_plan(job);
    if (plan->total)
        return plan->result.length * rp_type_size(rp_chunk_result_type(plan));
    return job->in_place ? plan->halo.before * job->sources[0].row_bytes : 0;
}

/* Copies rows of the input, one after another. */
static void gather(const struct rp_job *job, uint64_t first, uint64_t count, uint8_t *to)
{
    const struct rp_side *input = &job->sources[0];
    const struct rp_span span = {input->length, job->inner, first, count, false};
    const uint64_t sample_bytes = input->row_bytes / input->length;
    const uint64_t run_bytes = job->inner == 1 ? input->row_bytes : sample_bytes;
    for (uint64_t row = 0; row < count; row++) {
        const uint8_t *from = input->data + rp_span_locate(&span, row).offset * sample_bytes;
        for (uint64_t run = 0; run < input->row_bytes / run_bytes; run++)
            to = mempcpy(to, from + run * job->inner * sample_bytes, run_bytes);
    }
}

/* The next chunk's rows before are the last of this one's, and if those are too few, of this one's halo. */
static void hand_on(const struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    const uint64_t row_bytes = job->sources[0].row_bytes, end = chunk->first_row + chunk->rows;
    const uint64_t wanted = rp_min(rp_job_plan(job)->halo.before, end);
    const uint64_t own = rp_min(wanted, chunk->rows), older = wanted - own;
    memmove(job->carry, job->carry + (chunk->halo.before - older) * row_bytes, older * row_bytes);
    gather(job, end - own, own, job->carry + older * row_bytes);
}

void rp_save_halo(const struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    const uint64_t before_bytes = chunk->halo.before * job->sources[0].row_bytes;
    if (chunk->halo.before)
        memcpy(chunk->slot.data + chunk->offsets[0], job->carry, before_bytes);
    if (chunk->halo.after)
        gather(job, chunk->first_row + chunk->rows, chunk->halo.after,
               chunk->slot.data + chunk->offsets[0] + before_bytes);
    if (job->carry)
        hand_on(chunk);
}

void rp_add_to_total(struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    const struct rp_plan *plan = rp_job_plan(job);
    const uint64_t values = job->carry_bytes / sizeof(double);
    double *total = (double *)job->carry;
    void *result = chunk->slot.data + chunk->result_offset;
    for (uint64_t j = 0; j < values; j++)
        total[j] =
            (chunk->first_row == job->first_row ? 0 : total[j]) + (chunk->rows ? ((double *)result)[j] : 0);

    chunk->result_bytes = 0;
    if (chunk->first_row + chunk->rows < job->end_row)
        return;
    if (job->partial) {
        memcpy(result, total, chunk->result_bytes = job->carry_bytes);
        return;
    }
    for (uint64_t j = 0; j < values && plan->total == RP_TOTAL_MEAN; j++)
        total[j] /= (double)(job->end_row - job->first_row);
    rp_convert(result, plan->is_double, total, RP_F64, 1, values);
    if (!job->result.region) {
        chunk->result_bytes = job->result.row_bytes;
    } else if (!job->result.region->device) {
        memcpy(job->result.data, result, job->result.row_bytes);
    } else {
        memcpy(job->carry, result, job->result.row_bytes);
        rp_job_store_total(chunk->job);
    }
}
