/* How the tile kernel transforms a length with small factors: in passes, each of one radix. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RP_CUDA_MOST_PASSES 8

struct rp_cuda_radices {
    uint8_t count; /* 0 if the length has a larger factor */
    uint8_t each[RP_CUDA_MOST_PASSES];
};

#ifdef __cplusplus
extern "C" {
#endif

/* The threads that share a row of this many bytes in a tile. */
unsigned rp_cuda_team_size(uint64_t row_bytes);

struct rp_cuda_radices rp_cuda_radices_of(uint64_t points, bool is_double);

/* The first pass writes a radix apart, so where that would hit few banks it leaves a gap after each group. */
static inline bool rp_cuda_has_gaps(const struct rp_cuda_radices *radices)
{
    return radices->count > 1 && radices->each[0] % 4 == 0;
}

/* With those gaps. */
uint64_t rp_cuda_padded_points(const struct rp_cuda_radices *radices, uint64_t points);

/* A pass after the first has the powers 1, 2, 4 and 8 of each root, as far as its radix needs them, and makes
 * the others from those. They stay in the cache, as all the powers would not. This counts the complex values
 * of so many passes, and fills the table unless that is NULL. */
uint64_t rp_cuda_fill_twiddles(const struct rp_cuda_radices *radices, unsigned passes, double *table);

/* exp(-2 pi i k / n) for k up to `count`, as pairs. */
void rp_cuda_fill_roots(uint64_t n, uint64_t multiple, uint64_t count, double *table);

#ifdef __cplusplus
}
#endif
