/* dc and detrend. */
#pragma once

#include "kernels/cuda/step.cuh"

/* Two passes: under a large offset, the first mean's rounding rivals the signal. A complex row is two real
 * ones, interleaved. */
template <bool DETRENDS, class Buffers> __device__ void center(const Step &step, const Buffers &row)
{
    using Real = typename Buffers::Real;
    using Sum = typename Buffers::Sum;
    const int length = step.length, parts = step.is_complex ? 2 : 1;
#pragma unroll 1
    for (int part = 0; part < parts; part++) {
        const Row<Real> in = {static_cast<Real *>(row.data) + part, length, parts};
        const Row<Real> out = {static_cast<Real *>(row.spare) + part, length, parts};
        const Sum rough = sum_columns(row.team, length, [&](int j) { return Sum(in[j]); }) / Sum(length);
        if constexpr (DETRENDS) {
            Line<Sum> line(length);
            each_column(row.team, length, [&](int j) { line.add(j, in[j] - rough); });
            line.settle(row.team);
            each_column(row.team, length, [&](int j) { out[j] = Real(line.residual(j, in[j] - rough)); });
        } else {
            const Sum rest =
                sum_columns(row.team, length, [&](int j) { return in[j] - rough; }) / Sum(length);
            each_column(row.team, length, [&](int j) { out[j] = Real(in[j] - rough - rest); });
        }
    }
}

BY_ROW(RP_KERNEL_DC)
{
    center<false>(step, row);
}

BY_ROW(RP_KERNEL_DETREND)
{
    center<true>(step, row);
}
