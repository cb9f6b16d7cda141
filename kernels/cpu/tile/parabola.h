#pragma once

#include "kernels/cpu/tile/vector.h"

/* Moves a peak to the top of the parabola through it and two neighbours, which lie so far below it. */
static inline void refine_peak(real before, real after, double *column, real *value)
{
    const real shift = (before - after) / (2 * (before + after));
    if (isfinite(shift)) {
        *column += shift;
        *value += shift * (before - after) / 4;
    }
}
