/* Steps that only move samples. */
#pragma once

#include "kernels/cuda/tile/step.cuh"

/* Column j of the output is column from(j) of the input. */
template <class Buffers, class From> __device__ void gather(const Step &step, const Buffers &row, From from)
{
    row.with_input(step, [&](auto in) { row.fill(step, [&](int j) { return in[from(j)]; }); });
}

BY_COLUMN(RP_KERNEL_SLICE)
{
    const int first = step.slice.first, stride = step.slice.stride;
    gather(step, row, [&](int j) { return first + j * stride; });
}

BY_COLUMN(RP_KERNEL_PICK)
{
    gather(step, row, [&](int j) { return static_cast<const uint8_t *>(step.table)[j]; });
}

BY_COLUMN(RP_KERNEL_FLIP)
{
    gather(step, row, [&](int j) { return step.length - 1 - j; });
}

BY_COLUMN(RP_KERNEL_FFTSHIFT)
{
    const int moved = step.shift;
    gather(step, row, [&](int j) { return j < moved ? j - moved + step.length : j - moved; });
}
