/* The weights of smooth, which fits a polynomial to the window around each sample. */
#pragma once

#include "common/array.h"

#define RP_LONGEST_SMOOTHING 65535
#define RP_MOST_SMOOTHING_ORDER 10

struct rp_smoothing {
    unsigned size, order;
};

/* The table has rows of `size` values. The first gives the fit's value at the window's middle. The others are
 * orthonormal polynomials of rising order, which give its values elsewhere, as a row's ends need. */
static inline size_t rp_smoothing_table_length(struct rp_smoothing smoothing)
{
    return (size_t)smoothing.size * (smoothing.order + 2);
}

/* Sets column j of the table, whose values lie `pitch` apart. */
void rp_smoothing_column(struct rp_smoothing smoothing, unsigned j, double *column, size_t pitch);
