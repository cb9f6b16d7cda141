/* detrend beyond a line. Each polynomial is even or odd, so a column and its mirror image share their
 * products. The loops are built for two counts of terms, so that every sum has a register, and drop those not
 * wanted. */
#include "kernels/chain/rows/polynomial.h"

#include "kernels/cpu/base/checkpoint.h"
#include "kernels/cpu/rows/baseline.h"

#define MOST_TERMS (RP_MAX_DETREND_ORDER + 1)
#define FEW_TERMS 4
#define PAIR_NS 4.0 /* for a column and its mirror image, in one pass */

/* Their values in a block of columns, which are worked out a column a lane. */
struct polynomials {
    size_t length;
    real ratios[MOST_TERMS];
    vec offsets[BLOCK_COLUMNS / LANES]; /* of each column's x from that of the block's first */
    vec at[MOST_TERMS][BLOCK_COLUMNS / LANES];
};

/* Returns how many of the block's columns lie in the row's first half. */
INLINE size_t evaluate_block(struct polynomials *p, int terms, size_t first)
{
    const size_t end = block_end(first, (p->length + 1) / 2);
    const real start = (real)((2 * (double)first + 1) / (double)p->length - 1);
    for (size_t i = 0; i < BLOCK_COLUMNS / LANES; i++) {
        const vec x = start + p->offsets[i];
        p->at[0][i] = splat(1);
        p->at[1][i] = x;
        UNROLL
        for (int k = 2; k < terms; k++)
            p->at[k][i] = x * p->at[k - 1][i] - p->ratios[k - 1] * p->at[k - 2][i];
    }
    for (int k = 0; 2 * end > p->length && k < terms; k++) /* a middle column is its own mirror image */
        lanes_of(p->at[k])[end - 1 - first] /= 2;
    rp_checkpoint(PAIR_NS * BLOCK_COLUMNS);
    return end - first;
}

/* Takes `offset` off the row, and sums the products of what is left. */
INLINE void project(struct polynomials *p, int terms, vec *y, size_t pitch, vec offset, struct sum *sums)
{
    const size_t length = p->length;
    for (size_t first = 0; 2 * first < length; first += BLOCK_COLUMNS) {
        const size_t count = evaluate_block(p, terms, first);
        vec block[MOST_TERMS] = {0};
        for (size_t j = 0; j < count; j++) {
            vec *here = y + (first + j) * pitch, *mirror = y + (length - 1 - first - j) * pitch;
            const vec near = *here - offset, far = *mirror - offset;
            *here = near;
            *mirror = far;
            UNROLL
            for (int k = 0; k < terms; k++)
                block[k] += (k % 2 ? near - far : near + far) * lanes_of(p->at[k])[j];
        }
        UNROLL
        for (int k = 0; k < terms; k++) {
            sums[k].block = block[k];
            end_block(&sums[k]);
        }
    }
}

INLINE void subtract_terms(struct polynomials *p, int terms, vec *y, size_t pitch, const vec *coefficients)
{
    const size_t length = p->length;
    for (size_t first = 0; 2 * first < length; first += BLOCK_COLUMNS) {
        const size_t count = evaluate_block(p, terms, first);
        for (size_t j = 0; j < count; j++) {
            vec by_parity[2] = {0};
            UNROLL
            for (int k = 0; k < terms; k++)
                by_parity[k % 2] += coefficients[k] * lanes_of(p->at[k])[j];
            y[(first + j) * pitch] -= by_parity[0] + by_parity[1];
            y[(length - 1 - first - j) * pitch] -= by_parity[0] - by_parity[1];
        }
    }
}

INLINE void take_off_terms(int terms, vec *y, size_t pitch, size_t length, int order)
{
    const double n = (double)length;
    struct polynomials p;
    p.length = length;
    for (int k = 1; k < terms; k++)
        p.ratios[k] = (real)rp_gram_ratio(k, n);
    for (size_t j = 0; j < BLOCK_COLUMNS; j++)
        lanes_of(p.offsets)[j] = (real)((double)j * (2 / n));

    /* A rough mean goes first, so that an offset costs no digits. It is exact for a constant row. */
    const vec rough = y[0] + SUM_OVER(j, length, y[j * pitch] - y[0]) / (real)length;
    struct sum sums[MOST_TERMS] = {0};
    project(&p, terms, y, pitch, rough, sums);

    vec coefficients[MOST_TERMS] = {sums[0].total / (real)length};
    double energy = n;
    for (int k = 1; k <= order; k++)
        coefficients[k] = sums[k].total / (real)(energy *= p.ratios[k]);
    subtract_terms(&p, terms, y, pitch, coefficients);
}

void rp_take_off_polynomial(vec *y, size_t pitch, size_t length, int order)
{
    if (order < FEW_TERMS)
        take_off_terms(FEW_TERMS, y, pitch, length, order);
    else
        take_off_terms(MOST_TERMS, y, pitch, length, order);
}
