/* median. Its value is found a bit at a time, from the top, by counting the samples below a trial. That has
 * no branches, so all the lanes work at once, and no order of the samples can slow it. */
#include "kernels/cpu/tile/tile.h"

#define COUNT_NS 0.4 /* for one column of one pass */

/* Integers in the order of the values. */
INLINE mask key_of(vec v)
{
    return bits_of(v) ^ ((bits_of(v) >> (8 * REAL_BYTES - 1)) & BY_PRECISION(INT32_MAX, INT64_MAX));
}

INLINE mask choose_integer(mask where, mask then, mask otherwise)
{
    return bits_of(choose(where, from_bits(then), from_bits(otherwise)));
}

static mask count_below(const vec *keys, size_t length, mask bound)
{
    mask count = {0};
    UNROLL_BY_FOUR
    for (size_t j = 0; j < length; j++)
        count += bound > bits_of(keys[j]);
    rp_checkpoint(COUNT_NS * (double)length);
    return LANES == 1 ? count : -count; /* in a vector, true is -1 */
}

static void median(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t length = stage->step->in.length;
    const real_bits half = (real_bits)(length / 2);
    vec *x = tile->data, *keys = tile->spare;
    mask spoiled = {0};
    for (size_t j = 0; j < length; j++) {
        keys[j] = from_bits(key_of(x[j]));
        spoiled |= is_nan(x[j]);
    }

    /* The bound rises while at most half the samples lie below it. It can stop once it parts the
     * two halves. */
    mask bound = (mask){0} + BY_PRECISION(INT32_MIN, INT64_MIN), below = {0};
    for (int bit = 8 * REAL_BYTES - 1; bit >= 0 && any(below != half); bit--) {
        const mask trial = bound ^ (real_bits)(UINT64_C(1) << bit), count = count_below(keys, length, trial);
        bound = choose_integer(count > half, bound, trial);
        below = choose_integer(count > half, below, count);
    }

    vec lower = splat(-REAL_INFINITY), upper = splat(REAL_INFINITY);
    for (size_t j = 0; j < length; j++) {
        const mask is_below = bound > bits_of(keys[j]);
        lower = larger(lower, choose(is_below, x[j], splat(-REAL_INFINITY)));
        upper = smaller(upper, choose(is_below, splat(REAL_INFINITY), x[j]));
    }
    /* With fewer than half below it, the two middle samples are equal. */
    const vec middle = length % 2 ? upper : choose(below == half, lower / 2 + upper / 2, upper);
    x[0] = choose(spoiled, splat(NAN), middle);
}

const struct rp_cpu_kernel KERNEL(median) = {.run = median};
