/* What works in double whatever the precision. meson builds map.c and lut.c with the double variants alone,
 * and wide.c hands them either precision's tiles, a block at a time. */
#pragma once

#include "kernels/cpu/tile/tile.h"

/* Doubles that fill one of this instruction set's vectors. */
#if RP_LANES == 1
typedef double wide;
#define WIDE_LANES ((size_t)1)
#else
typedef double wide __attribute__((vector_size(VECTOR_BYTES)));
#define WIDE_LANES (sizeof(wide) / sizeof(double))
#endif
#define WIDES_PER_COLUMN (LANES / WIDE_LANES)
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

/* A value for each sample. A pitch of 0 makes one vector serve for all, so constants cost nothing. */
struct rp_wide_values {
    const wide *values;
    size_t pitch;
};

#define rp_apply_opcode PER_ISA(rp_apply_opcode)
/* One instruction of a formula, on so many vectors. `to` may be where an argument lies. */
void rp_apply_opcode(enum rp_opcode opcode, const struct rp_wide_values *arguments, wide *to, size_t count);

#define rp_map_block PER_ISA(rp_map_block)
#define rp_lut_block PER_ISA(rp_lut_block)
void rp_map_block(const struct rp_wide_block *block);
void rp_lut_block(const struct rp_wide_block *block);

#if RP_LANES == 1
typedef real narrow;
#define RESIZE(from, type) ((type)(from))
#else
typedef real narrow __attribute__((vector_size(WIDE_LANES * sizeof(real))));
#define RESIZE(from, type) __builtin_convertvector(from, type)
#endif

/* Both count wides from the start of `columns`. */
INLINE wide load_wide(const vec *columns, size_t at)
{
    narrow values;
    memcpy(&values, (const char *)columns + at * sizeof values, sizeof values);
#if defined(__AVX2__) && !RP_DOUBLE_PRECISION
    return JOIN(INTRINSIC_PREFIX, cvtps, _pd)(values); /* GCC would widen it in halves */
#else
    return RESIZE(values, wide);
#endif
}

INLINE void store_wide(vec *columns, size_t at, wide values)
{
    const narrow rounded = RESIZE(values, narrow);
    memcpy((char *)columns + at * sizeof rounded, &rounded, sizeof rounded);
}
