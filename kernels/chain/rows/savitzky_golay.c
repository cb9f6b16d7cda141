#include "kernels/chain/rows/savitzky_golay.h"

#include <math.h>

#include "kernels/chain/rows/polynomial.h"

/* Gram's polynomials at a distance t from the middle of n points, each scaled to a norm of 1. */
static void gram_polynomials(double n, unsigned order, double t, double *values)
{
    double before = 0, link = 0;
    values[0] = 1 / sqrt(n);
    for (unsigned k = 1; k <= order; k++) {
        const double next_link = n / 2 * sqrt(rp_gram_ratio((int)k, n));
        values[k] = (t * values[k - 1] - link * before) / next_link;
        before = values[k - 1];
        link = next_link;
    }
}

void rp_smoothing_column(struct rp_smoothing smoothing, unsigned j, double *column, size_t pitch)
{
    double here[RP_MOST_SMOOTHING_ORDER + 1], middle[RP_MOST_SMOOTHING_ORDER + 1];
    gram_polynomials(smoothing.size, smoothing.order, j - (smoothing.size - 1) / 2.0, here);
    gram_polynomials(smoothing.size, smoothing.order, 0, middle);
    column[0] = 0;
    for (unsigned k = 0; k <= smoothing.order; k++) {
        column[0] += middle[k] * here[k];
        column[(k + 1) * pitch] = here[k];
    }
}
