/* What a kernel on whole planes works on. It cuts a plane's work into phases, and each phase into parts. The
 * parts of a phase may run on any threads at once, and all end before the next phase begins. */
#pragma once

#include "kernels/cpu/tile.h"

/* About so many values make a part of a kernel that reads each once. */
#define PART_VALUES ((uint64_t)16384)

/* For a kernel of one phase that treats each value alone. */
static inline uint64_t parts_by_values(const struct rp_step *step, unsigned phase)
{
    return phase ? 0 : rp_divide_up(rp_form_values(&step->in), PART_VALUES);
}

static inline size_t values_in_part(const struct rp_plane_part *part)
{
    return rp_min(PART_VALUES, rp_form_values(&part->stage->step->in) - part->index * PART_VALUES);
}

/* Up to LANES values. Lanes past them are 0. */
INLINE vec load_some(const real *from, size_t count)
{
    if (count >= LANES)
        return load_unaligned(from);
    vec v = splat(0);
    memcpy(&v, from, count * sizeof(real));
    return v;
}

#define rp_plane_operand_row PER_VARIANT(rp_plane_operand_row)

/* A real array's values for one row of the plane: one for each of its columns. */
void rp_plane_operand_row(const struct rp_plane_part *part, const struct rp_use *use, uint64_t row, real *to);
