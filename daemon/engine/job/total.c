#include "daemon/engine/job/total.h"

#include <string.h>

#include "daemon/engine/client/region.h"
#include "daemon/engine/memory/convert.h"

void rp_add_to_total(struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    const struct rp_plan *plan = rp_job_plan(job);
    const uint64_t values = job->carry_bytes / sizeof(double);
    double *total = (double *)job->carry;
    const double *sums = (const double *)(chunk->slot.data + chunk->result_offset);
    for (uint64_t j = 0; j < values; j++)
        total[j] = (chunk->first_row == job->first_row ? 0 : total[j]) + (chunk->rows ? sums[j] : 0);

    chunk->result_bytes = 0;
    if (chunk->first_row + chunk->rows < job->end_row)
        return;
    for (uint64_t j = 0; j < values && plan->total == RP_TOTAL_MEAN && !job->partial; j++)
        total[j] /= (double)(job->end_row - job->first_row);
}

void rp_place_total(struct rp_job_chunk *chunk, struct rp_error *error)
{
    const struct rp_job *job = chunk->job;
    void *result = chunk->slot.data + chunk->result_offset;
    if (job->partial) {
        memcpy(result, job->carry, chunk->result_bytes = job->carry_bytes);
        return;
    }
    rp_convert(result, rp_job_plan(job)->is_double, job->carry, RP_F64, 1, job->carry_bytes / sizeof(double));
    if (!job->result.region) {
        chunk->result_bytes = job->result.row_bytes;
    } else if (!job->result.region->device) {
        memcpy(job->result.data, result, job->result.row_bytes);
    } else {
        struct rp_device *device = job->result.region->device;
        if (device->ops->copy(device, job->result.data, result, job->result.row_bytes, error))
            error->code = RP_OK;
    }
}
