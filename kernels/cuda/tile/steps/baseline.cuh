/* dc and detrend. */
#pragma once

#include "kernels/chain/rows/polynomial.h"
#include "kernels/cuda/tile/step.cuh"

/* Subtracts the least-squares polynomial's terms from the second order up to `order`. */
template <class Sum, class Real, class Team>
__device__ __forceinline__ void take_off_curves(Team team, Row<Real> y, int order)
{
    Sum ratios[RP_MAX_DETREND_ORDER + 1] = {}, coefficients[RP_MAX_DETREND_ORDER + 1] = {};
#pragma unroll
    for (int k = 1; k <= RP_MAX_DETREND_ORDER; k++)
        if (k <= order)
            ratios[k] = Sum(rp_gram_ratio(k, y.length));

    /* Calls visit(k, p[k]) for a column. */
    const Sum scale = 1 / Sum(y.length);
    const auto each_term = [&](int j, auto visit) INLINED {
        const Sum x = Sum(2 * j + 1 - y.length) * scale;
        Sum before = 1, last = x;
#pragma unroll
        for (int k = 2; k <= RP_MAX_DETREND_ORDER; k++) {
            before = fma(x, last, -ratios[k - 1] * before);
            swap(before, last);
            if (k <= order)
                visit(k, last);
        }
    };

    each_column_rolled(team, y.length, [&](int j) INLINED {
        each_term(j, [&](int k, Sum p) { coefficients[k] = fma(Sum(y[j]), p, coefficients[k]); });
    });
    Sum energy = Sum(y.length) * ratios[1];
#pragma unroll
    for (int k = 2; k <= RP_MAX_DETREND_ORDER; k++)
        if (k <= order)
            coefficients[k] = team.sum(coefficients[k]) / (energy *= ratios[k]);
    each_column_rolled(team, y.length, [&](int j) INLINED {
        Sum rest = y[j];
        each_term(j, [&](int k, Sum p) { rest = fma(-coefficients[k], p, rest); });
        y[j] = Real(rest);
    });
}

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
            if (step.detrend_order > 1)
                call_long<take_off_curves<Sum, Real, decltype(row.team)>>(row.team, out, step.detrend_order);
        } else {
            const Sum rest = rest_of_mean(row, in, rough);
            each_column(row.team, length, [&](int j) { out[j] = Real(in[j] - rough - rest); });
        }
    }
}

REDUCTION(RP_KERNEL_DC, (step.is_complex ? 2 : 1) * (2 + HAS_ROUGH_LONG_MEAN<Real>))
{
    center<false>(step, row);
}

REDUCTION(RP_KERNEL_DETREND, (step.is_complex ? 2 : 1) * (step.detrend_order > 1 ? 5 : 3))
{
    center<true>(step, row);
}
