/* The step `center`. Its store is the work area of rp_find_center. */
#include "kernels/chain/tomography/centering.h"
#include "kernels/cpu/planes/planes.h"

static uint64_t parts_to_add_central_row(const struct rp_step *step, unsigned phase)
{
    return !phase;
}

static void add_central_row(const struct rp_plane_part *part)
{
    const struct rp_scan *scan = part->stage->step->scan;
    float *row = (float *)part->store + part->number * scan->columns;
    for (uint64_t column = 0; column < scan->columns; column++)
        row[column] = rp_central_sample(scan, part->in, RP_DOUBLE_PRECISION, column, 1);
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
