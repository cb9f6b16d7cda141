#include "daemon/engine/job/halo.h"

#include <string.h>

struct rp_halo rp_halo_of(const struct rp_job *job, uint64_t first_row, uint64_t rows)
{
    const struct rp_halo halo = rows ? rp_job_plan(job)->halo : (struct rp_halo){0};
    return (struct rp_halo){rp_min(halo.before, first_row),
                            rp_min(halo.after, job->array_rows - first_row - rows)};
}

/* Copies rows of the input, one after another. */
static void gather(const struct rp_job *job, uint64_t first, uint64_t count, uint8_t *to)
{
    const struct rp_job_array *input = &job->sources[0];
    const struct rp_span span = {input->length, job->inner, first, count, false};
    const uint64_t sample_bytes = input->row_bytes / input->length;
    const uint64_t run_bytes = job->inner == 1 ? input->row_bytes : sample_bytes;
    for (uint64_t row = 0; row < count; row++) {
        const uint8_t *from = input->data + rp_span_locate(&span, row).offset * sample_bytes;
        for (uint64_t run = 0; run < input->row_bytes / run_bytes; run++)
            to = mempcpy(to, from + run * job->inner * sample_bytes, run_bytes);
    }
}

/* The next chunk's leading halo is this chunk's last rows, preceded by some of its halo if those are too
 * few. */
static void update_carry(const struct rp_job *job, uint64_t first_row, uint64_t rows, struct rp_halo halo)
{
    const uint64_t row_bytes = job->sources[0].row_bytes, end = first_row + rows;
    const uint64_t wanted = rp_min(rp_job_plan(job)->halo.before, end);
    const uint64_t own = rp_min(wanted, rows), older = wanted - own;
    memmove(job->carry, job->carry + (halo.before - older) * row_bytes, older * row_bytes);
    gather(job, end - own, own, job->carry + older * row_bytes);
}

void rp_save_halo(const struct rp_job *job, uint64_t first_row, uint64_t rows, struct rp_slot *slot)
{
    const struct rp_halo halo = rp_halo_of(job, first_row, rows);
    const uint64_t before_bytes = halo.before * job->sources[0].row_bytes;
    if (halo.before)
        memcpy(slot->data, job->carry, before_bytes);
    if (halo.after)
        gather(job, first_row + rows, halo.after, slot->data + before_bytes);
    if (job->carry)
        update_carry(job, first_row, rows, halo);
}
