/* A step's operand, as columns like the tile's own, wherever it came from. */
#pragma once

#include "kernels/cpu/tile/tile.h"

struct rp_columns {
    const vec *values;
    size_t pitch; /* from one column to the next; 0 where one serves for all */
};

#define rp_operand_columns PER_VARIANT(rp_operand_columns)

/* Lays the operand out in `to`. The tile's spare buffer has room for one. */
struct rp_columns rp_operand_columns(const struct rp_tile *tile, const struct rp_use *use, vec *to);

INLINE vec real_at(struct rp_columns columns, size_t j)
{
    return columns.values[j * columns.pitch];
}

INLINE cvec complex_at(struct rp_columns columns, size_t j)
{
    return *(const cvec *)&columns.values[j * columns.pitch];
}

/* Of a shared operand. A table or a matrix is read like this, and not as columns. */
static inline const real *shared_values(const struct rp_tile *tile, const struct rp_use *use)
{
    return tile->chunk->operands[use->index].shared;
}
