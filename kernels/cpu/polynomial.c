/* detrend beyond a line. Each polynomial is even or odd, so a column and its mirror image share their
 * products. With that, it is quickest to keep every order's sum in a register, and to drop those that are not
 * wanted. */
#include "kernels/chain/polynomial.h"

#include "kernels/cpu/center.h"
#include "kernels/cpu/checkpoint.h"

#define TERMS (RP_MAX_DETREND_ORDER + 1)
#define PAIR_NS 4.0 /* for a column and its mirror image, in one pass */

/* Their values in a block of columns, which are worked out a column a lane. */
struct polynomials {
    size_t length;
    real ratios[TERMS];
    vec offsets[BLOCK_COLUMNS / LANES]; /* of each column's x from that of the block's first */
    vec at[TERMS][BLOCK_COLUMNS / LANES];
};

/* Returns how many of the block's columns lie in the row's first half. */
INLINE size_t evaluate_block(struct polynomials *p, size_t first)
{
    const size_t end = block_end(first, (p->length + 1) / 2);
    const real start = (real)((2 * (double)first + 1) / (double)p->length - 1);
    for (size_t i = 0; i < BLOCK_COLUMNS / LANES; i++) {
        const vec x = start + p->offsets[i];
        vec before = splat(1), last = x;
        UNROLL
        for (int k = 2; k < TERMS; k++) {
            p->at[k][i] = x * last - p->ratios[k - 1] * before;
            before = last;
            last = p->at[k][i];
        }
    }
    for (int k = 2; 2 * end > p->length && k < TERMS; k++) /* a middle column is its own mirror image */
        lanes_of(p->at[k])[end - 1 - first] /= 2;
    rp_checkpoint(PAIR_NS * BLOCK_COLUMNS);
    return end - first;
}

static void project(struct polynomials *p, const vec *y, size_t pitch, struct sum sums[TERMS])
{
    for (size_t first = 0; 2 * first < p->length; first += BLOCK_COLUMNS) {
        const size_t count = evaluate_block(p, first);
        vec block[TERMS] = {0};
        for (size_t j = 0; j < count; j++) {
            const vec near = y[(first + j) * pitch], far = y[(p->length - 1 - first - j) * pitch];
            UNROLL
            for (int k = 2; k < TERMS; k++)
                block[k] += (k % 2 ? near - far : near + far) * lanes_of(p->at[k])[j];
        }
        UNROLL
        for (int k = 2; k < TERMS; k++) {
            sums[k].block = block[k];
            end_block(&sums[k]);
        }
    }
}

INLINE void subtract_terms(struct polynomials *p, vec *y, size_t pitch, const vec coefficients[TERMS])
{
    for (size_t first = 0; 2 * first < p->length; first += BLOCK_COLUMNS) {
        const size_t count = evaluate_block(p, first);
        for (size_t j = 0; j < count; j++) {
            vec by_parity[2] = {0};
            UNROLL
            for (int k = 2; k < TERMS; k++)
                by_parity[k % 2] += coefficients[k] * lanes_of(p->at[k])[j];
            y[(first + j) * pitch] -= by_parity[0] + by_parity[1];
            y[(p->length - 1 - first - j) * pitch] -= by_parity[0] - by_parity[1];
        }
    }
}

void rp_take_off_curves(vec *y, size_t pitch, size_t length, int order)
{
    const double n = (double)length;
    struct polynomials p = {.length = length};
    for (int k = 1; k <= order; k++)
        p.ratios[k] = (real)rp_gram_ratio(k, n);
    for (size_t j = 0; j < BLOCK_COLUMNS; j++)
        lanes_of(p.offsets)[j] = (real)((double)j * (2 / n));

    struct sum sums[TERMS] = {0};
    project(&p, y, pitch, sums);
    vec coefficients[TERMS] = {0};
    double energy = n * p.ratios[1];
    for (int k = 2; k <= order; k++)
        coefficients[k] = sums[k].total / (real)(energy *= p.ratios[k]);
    subtract_terms(&p, y, pitch, coefficients);
}
