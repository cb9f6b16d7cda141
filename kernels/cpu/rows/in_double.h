/* map and lut work in double whatever the precision. meson builds map.c and lut.c with the double variants
 * alone, and in_double.c hands them either precision's tiles, a block at a time. */
#pragma once

#include "kernels/cpu/tile/wide.h"

#define BLOCK_WIDES ((size_t)64)

/* The lanes of adjacent columns, one column after another. */
struct rp_wide_block {
    const struct rp_step *step;
    wide *values;
    size_t count, wides_per_column;
    uint64_t first_column;
    double first_row;  /* in the whole array */
    const void *table; /* lut's, in the plan's precision */
    bool table_is_double;
    /* Widens the block's part of the operand or the named column that one of map's instructions pushes. */
    void (*fetch)(const struct rp_wide_block *block, const struct rp_instruction *push, wide *to);
};

#define rp_map_block PER_ISA(rp_map_block)
#define rp_lut_block PER_ISA(rp_lut_block)
void rp_map_block(const struct rp_wide_block *block);
void rp_lut_block(const struct rp_wide_block *block);
