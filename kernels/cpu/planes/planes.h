/* What a kernel on whole planes works on. It cuts a plane's work into phases, and each phase into parts. The
 * parts of a phase may run on any threads at once, and all end before the next phase begins. */
#pragma once

#include "kernels/cpu/tile/tile.h"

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

/* A kernel that works row by row has a part for each band of rows. They are few, so that each part can add up
 * what all have left. */
#define MOST_BANDS 256

struct band {
    size_t first, end;
};

static inline uint64_t band_rows(const struct rp_form *plane)
{
    const uint64_t least = rp_divide_up(plane->height, MOST_BANDS);
    return rp_max(rp_max(PART_VALUES / plane->length, least), 1);
}

static inline uint64_t band_count(const struct rp_form *plane)
{
    return rp_divide_up(plane->height, band_rows(plane));
}

static inline struct band band_of(const struct rp_plane_part *part)
{
    const struct rp_form *plane = &part->stage->step->in;
    const uint64_t rows = band_rows(plane);
    return (struct band){part->index * rows, rp_min((part->index + 1) * rows, plane->height)};
}

/* A loop over values, a vector at a time, with checkpoints if it is long. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): `index` is declared */
#define EACH_VECTOR(index, first, end) for (size_t index = (first); index < (end); index = next_vector(index))

INLINE size_t next_vector(size_t index)
{
    if ((index + LANES) % PART_VALUES < LANES)
        rp_checkpoint(PART_VALUES);
    return index + LANES;
}

#define rp_plane_operand_row PER_VARIANT(rp_plane_operand_row)

/* A real array's values for one row of the plane: one for each of its columns. */
void rp_plane_operand_row(const struct rp_plane_part *part, const struct rp_use *use, uint64_t row, real *to);
