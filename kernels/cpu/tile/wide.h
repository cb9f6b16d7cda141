/* Vectors of doubles, for what works in double whatever the precision. */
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

/* A value for each sample. A pitch of 0 makes one vector serve for all, so constants cost nothing. */
struct rp_wide_values {
    const wide *values;
    size_t pitch;
};

#define rp_apply_opcode PER_ISA(rp_apply_opcode)
/* One instruction of a formula, on so many vectors, for map and fit. `to` may be where an argument lies. */
void rp_apply_opcode(enum rp_opcode opcode, const struct rp_wide_values *arguments, wide *to, size_t count);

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
