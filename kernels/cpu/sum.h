/* Sums whose error does not grow with the row: plain within a block of columns, compensated between blocks.
 *
 *     for (size_t j = 0; j < length; end_block(&sum))
 *         for (const size_t end = block_end(j, length); j < end; j++)
 *             sum.block += x[j];
 */
#pragma once

#include "kernels/cpu/vector.h"

#define BLOCK_COLUMNS ((size_t)32)

struct sum {
    vec block; /* the terms of the block at hand */
    vec total;
    vec lost; /* what rounding has kept out of the total */
};

INLINE size_t block_end(size_t j, size_t length)
{
    return j + BLOCK_COLUMNS < length ? j + BLOCK_COLUMNS : length;
}

INLINE void end_block(struct sum *sum)
{
    const vec term = sum->block + sum->lost, total = sum->total + term;
    sum->lost = choose(is_finite(total), term - (total - sum->total), splat(0));
    sum->total = total;
    sum->block = splat(0);
}

/* The mean of x[j * pitch] - offset. */
INLINE vec mean_less(const vec *x, size_t pitch, size_t length, vec offset)
{
    enum { CHAINS = 4 }; /* of additions, which overlap */
    struct sum sum = {0};
    size_t j = 0;
    for (; j + BLOCK_COLUMNS <= length; j += BLOCK_COLUMNS) {
        vec chains[CHAINS];
        UNROLL
        for (size_t i = 0; i < CHAINS; i++)
            chains[i] = x[(j + i) * pitch] - offset;
        UNROLL
        for (size_t at = CHAINS; at < BLOCK_COLUMNS; at += CHAINS) {
            UNROLL
            for (size_t i = 0; i < CHAINS; i++)
                chains[i] += x[(j + at + i) * pitch] - offset;
        }
        sum.block = (chains[0] + chains[1]) + (chains[2] + chains[3]);
        end_block(&sum);
    }
    for (; j < length; j++)
        sum.block += x[j * pitch] - offset;
    end_block(&sum);
    return sum.total / (real)length;
}
