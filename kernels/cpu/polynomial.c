/* detrend beyond a line. The polynomials are worked out for a block of columns at a time, a column a lane. */
#include "kernels/chain/polynomial.h"

#include "kernels/cpu/center.h"
#include "kernels/cpu/checkpoint.h"

#define TERM_NS 1.0 /* for one column of one polynomial */

struct polynomials {
    int order;
    double length;
    real ratios[RP_MAX_DETREND_ORDER + 1];
    vec offsets[BLOCK_COLUMNS / LANES]; /* of each column's x from that of the block's first */
    vec at[RP_MAX_DETREND_ORDER + 1][BLOCK_COLUMNS / LANES];
};

INLINE void evaluate_block(struct polynomials *p, size_t first)
{
    const real start = (real)((2 * (double)first + 1 - p->length) / p->length);
    for (size_t i = 0; i < BLOCK_COLUMNS / LANES; i++) {
        const vec x = start + p->offsets[i];
        vec before = splat(1), last = x;
        for (int k = 1; k < p->order; k++) {
            p->at[k + 1][i] = x * last - p->ratios[k] * before;
            before = last;
            last = p->at[k + 1][i];
        }
    }
    rp_checkpoint(TERM_NS * BLOCK_COLUMNS * p->order);
}

void rp_take_off_curves(vec *y, size_t pitch, size_t length, int order)
{
    struct polynomials p = {.order = order, .length = (double)length};
    for (int k = 1; k <= order; k++)
        p.ratios[k] = (real)rp_gram_ratio(k, p.length);
    for (size_t j = 0; j < BLOCK_COLUMNS; j++)
        lanes_of(p.offsets)[j] = (real)(2 * (double)j / p.length);

    struct sum sums[RP_MAX_DETREND_ORDER + 1] = {0};
    for (size_t first = 0; first < length; first += BLOCK_COLUMNS) {
        const size_t count = block_end(first, length) - first;
        evaluate_block(&p, first);
        for (int k = 2; k <= order; k++) {
            sums[k].block = SUM_OVER(j, count, y[(first + j) * pitch] * lanes_of(p.at[k])[j]);
            end_block(&sums[k]);
        }
    }

    double energy = p.length * rp_gram_ratio(1, p.length);
    for (int k = 2; k <= order; k++)
        sums[k].total /= (real)(energy *= rp_gram_ratio(k, p.length));

    for (size_t first = 0; first < length; first += BLOCK_COLUMNS) {
        const size_t count = block_end(first, length) - first;
        evaluate_block(&p, first);
        for (int k = 2; k <= order; k++) {
            const vec coefficient = sums[k].total;
            UNROLL_BY_FOUR
            for (size_t j = 0; j < count; j++)
                y[(first + j) * pitch] -= coefficient * lanes_of(p.at[k])[j];
        }
    }
}
