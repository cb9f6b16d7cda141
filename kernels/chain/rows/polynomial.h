/* Gram's polynomials, which are orthogonal over a row's evenly spaced columns. So `detrend` fits each by
 * itself, with no equations to solve. They need no table, which would be several times as large as the row:
 *
 *     p[0] = 1,  p[1] = x,  p[k + 1] = x p[k] - ratio(k) p[k - 1]
 *
 * Column j of n lies at x = (2 j + 1 - n) / n. */
#pragma once

#include "common/span.h"

#define RP_MAX_DETREND_ORDER 8

/* It is also the sum of p[k]'s squares, over that of p[k - 1]'s. */
RP_ANY_PROCESSOR static inline double rp_gram_ratio(int k, double length)
{
    return k * k * (length - k) * (length + k) / ((4 * k * k - 1) * length * length);
}
