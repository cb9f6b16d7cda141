/* Mends a row that has samples with no finite value. */
#pragma once

#include "kernels/cpu/tile/vector.h"

/* Each lies on the line between the nearest finite ones. The row is held at its ends; with none, it is 0. */
static inline void fill_gaps(real *row, size_t length, size_t stride)
{
    for (size_t first = 0; first < length; first++) {
        size_t end = first;
        while (end < length && !isfinite(row[end * stride]))
            end++;
        if (end == first)
            continue;
        const real after = end < length ? row[end * stride] : first ? row[(first - 1) * stride] : 0;
        const real before = first ? row[(first - 1) * stride] : after;
        for (size_t j = first; j < end; j++)
            row[j * stride] = before + (after - before) * ((real)(j + 1 - first) / (real)(end + 1 - first));
        first = end;
    }
}
