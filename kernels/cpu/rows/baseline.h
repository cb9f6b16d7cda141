/* Takes a row's baseline off it. A row's columns lie `pitch` vectors apart. */
#pragma once

#include <stddef.h>

#include "kernels/cpu/tile/sum.h"

/* Under a large offset the mean's rounding rivals the signal, so the mean of what is left goes too. */
INLINE void take_off_mean(vec *x, size_t pitch, size_t length)
{
    const vec rough = SUM_OVER(j, length, x[j * pitch]) / (real)length;
    const vec rest = SUM_OVER(j, length, x[j * pitch] - rough) / (real)length;
    for (size_t j = 0; j < length; j++)
        x[j * pitch] = (x[j * pitch] - rough) - rest;
}

#define rp_take_off_polynomial PER_VARIANT(rp_take_off_polynomial)

/* The least-squares one. Its order is below `length`. */
void rp_take_off_polynomial(vec *y, size_t pitch, size_t length, int order);
