/* Interpolates in a table. A place in a large one needs more digits than single precision has. */
#include "kernels/cpu/rows/in_double.h"

INLINE real entry(const void *table, bool is_double, size_t at)
{
    return is_double ? ((const double *)table)[at] : ((const float *)table)[at];
}

/* Fetches the entries at each whole number and after it. */
INLINE void fetch(const void *table, bool is_double, const vec *wholes, vec *lows, vec *highs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        vec low = splat(0), high = low;
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++) {
            const size_t at = (size_t)(int64_t)((const real *)&wholes[i])[lane];
            LANE(low, lane) = entry(table, is_double, at);
            LANE(high, lane) = entry(table, is_double, at + 1);
        }
        lows[i] = low;
        highs[i] = high;
    }
}

/* A sample on an entry ignores its neighbour, and one beside an infinite entry is infinite. */
INLINE vec between(vec low, vec high, vec fraction)
{
    const vec rise = high - low;
    const vec inside = choose(is_finite(rise), low + fraction * rise, low * (1 - fraction) + high * fraction);
    return choose(fraction == 0, low, choose(fraction == 1, high, inside));
}

/* 0 for NaN. */
INLINE vec clamped(vec v, real most)
{
    return smaller(larger(v, splat(0)), splat(most));
}

/* Where an entry lies, rounded as np.linspace rounds it: the clamp keeps the product out of a fused
 * multiply-add. */
INLINE vec knot(vec whole, real spacing, real low)
{
    return larger(whole * spacing, splat(0)) + low;
}

void rp_lut_block(const struct rp_wide_block *block)
{
    const struct rp_lut range = block->step->lut;
    const real last = (real)(block->step->operand.length - 1), spacing = (range.high - range.low) / last;
    const real scale = last / (range.high - range.low);
    const size_t count = block->count;
    vec *x = block->values, wholes[BLOCK_WIDES], lows[BLOCK_WIDES], highs[BLOCK_WIDES];
    for (size_t i = 0; i < count; i++)
        wholes[i] = rounded_down(clamped((x[i] - range.low) * scale, last - 1));
    /* Measured from the entry, the fraction keeps the digits that its place in a large table has no
     * room for. */
    for (size_t i = 0; i < count; i++) {
        const vec next = wholes[i] + 1, from = knot(wholes[i], spacing, range.low);
        const vec to = choose(next == last, splat(range.high), knot(next, spacing, range.low));
        const vec fraction = choose(x[i] >= to, splat(1), clamped((x[i] - from) / (to - from), 1));
        x[i] = choose(is_nan(x[i]), x[i], fraction);
    }
    if (block->table_is_double)
        fetch(block->table, true, wholes, lows, highs, count);
    else
        fetch(block->table, false, wholes, lows, highs, count);
    for (size_t i = 0; i < count; i++)
        x[i] = between(lows[i], highs[i], x[i]);
}
