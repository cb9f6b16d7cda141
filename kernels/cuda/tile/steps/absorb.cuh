#pragma once

#include "kernels/cuda/primitives/gaps.cuh"
#include "kernels/cuda/tile/step.cuh"

/* The input keeps the gaps while the output's are filled, each by the thread that has its first column. */
BY_ROW(RP_KERNEL_ABSORB)
{
    const Operand flats = {step.operand, step.values, {step.absorb.flat, 0}},
                  darks = {step.weights, step.absorb.darks, {step.absorb.dark, 0}};
    Real *x = static_cast<Real *>(row.data), *out = row.template out<Real>();
    bool has_gaps = false;
    each_column(row.team, step.length, [&](int j) {
        const Real dark = darks.at<Real>(row.row, j), open = flats.at<Real>(row.row, j) - dark;
        const Real lost = log(open / (x[j] - dark));
        const bool is_good = open > 0 && isfinite(lost);
        out[j] = x[j] = is_good ? lost : Real(NAN);
        has_gaps |= !is_good;
    });
    row.team.sync();
#pragma unroll 1
    for (int j = row.team.lane; has_gaps && j < step.length; j += row.team.size())
        if (isnan(x[j]) && (j == 0 || !isnan(x[j - 1])))
            bridge_gap(x, step.length, j, [&](int at, Real value) { out[at] = value; });
}
