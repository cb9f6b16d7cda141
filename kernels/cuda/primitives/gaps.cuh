/* Mends a row that has samples with no finite value. */
#pragma once

/* Calls put(j, value) along the line that bridges the gap which starts at `first`. The row is held at its
 * ends, and is 0 if it has no value. */
template <class Real, class Put> __device__ void bridge_gap(const Real *row, int length, int first, Put put)
{
    int end = first + 1;
    while (end < length && !isfinite(row[end]))
        end++;
    const Real before = first ? row[first - 1] : end < length ? row[end] : 0;
    const Real after = end < length ? row[end] : before;
#pragma unroll 1
    for (int j = first; j < end; j++)
        put(j, before + (after - before) * (Real(j + 1 - first) / Real(end + 1 - first)));
}
