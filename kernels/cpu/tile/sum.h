/* Sums whose error does not grow with the row: plain within a block of columns, compensated
 * between blocks. */
#pragma once

#include "kernels/cpu/tile/vector.h"

#define BLOCK_COLUMNS ((size_t)32)

/* For a loop that makes several sums at once; SUM_OVER makes one. */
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

/* The sum of an expression in `j` over [0, length), in four chains of additions that overlap. */
#define SUM_OVER(j, length, term)                                               \
    __extension__({                                                             \
        struct sum sum_ = {0};                                                  \
        for (size_t j = 0; (j) < (length); end_block(&sum_)) {                  \
            const size_t end_ = block_end(j, length);                           \
            vec chains_[4] = {0};                                               \
            UNROLL_BY_FOUR                                                      \
            while ((j) + 4 <= end_) {                                           \
                for (size_t chain_ = 0; chain_ < 4; chain_++, (j)++)            \
                    chains_[chain_] += (term);                                  \
            }                                                                   \
            for (; (j) < end_; (j)++)                                           \
                chains_[0] += (term);                                           \
            sum_.block = (chains_[0] + chains_[1]) + (chains_[2] + chains_[3]); \
        }                                                                       \
        sum_.total;                                                             \
    })
