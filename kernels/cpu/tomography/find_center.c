/* The step `center`. Its store is the work area of rp_find_center. */
#include "kernels/cpu/tomography/central_row.h"

static uint64_t parts_to_add_central_row(const struct rp_step *step, unsigned phase)
{
    return !phase;
}

static void add_central_row(const struct rp_plane_part *part)
{
    keep_central_row(part, 0, (struct rp_sample_bins){part->stage->step->scan->columns, 1});
}

static uint64_t centering_bytes(const struct rp_step *step)
{
    return rp_centering_bytes(step->scan);
}

static uint64_t parts_to_emit_center(const struct rp_step *step)
{
    return 1;
}

static void emit_center(const struct rp_plane_part *part)
{
    double values[RP_CENTER_VALUES];
    rp_find_center(part->setup, part->store, values);
    for (size_t i = 0; i < RP_CENTER_VALUES; i++)
        ((real *)part->out)[i] = (real)values[i];
}

const struct rp_cpu_kernel KERNEL(center) = {
    .parts = parts_to_add_central_row,
    .run_part = add_central_row,
    .gathering = {.store_bytes = centering_bytes, .emit_parts = parts_to_emit_center, .emit = emit_center},
};
