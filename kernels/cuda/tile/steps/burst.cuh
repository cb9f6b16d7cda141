/* The parts of burst, between which its three transforms run: see add_burst in stages.c, and
 * kernels/chain/rows/burst.h for the method. */
#pragma once

#include "kernels/chain/rows/burst.h"
#include "kernels/cuda/tile/step.cuh"

DECLARE(RP_KERNEL_BURST, RP_CUDA_IN_PARTS);

/* What a row keeps while the transforms have its buffers. It lies in the GPU's memory, since the parts may be
 * in different launches. Each value is written only once, because a tile's spare teams repeat its last row
 * at their own pace. */
template <class Real> struct KeptRow {
    Real largest; /* magnitude; without it, powers could overflow */
    int carrier, centre;

    __device__ static KeptRow &of(const Step &step, uint64_t row)
    {
        static_assert(sizeof(KeptRow) <= RP_CUDA_KEPT_VALUES * sizeof(Real));
        Real *first = static_cast<Real *>(step.burst.kept) + row * (RP_CUDA_KEPT_VALUES + step.length);
        return *reinterpret_cast<KeptRow *>(first);
    }

    /* The row, less its mean and over `largest`. */
    __device__ Real *samples()
    {
        return reinterpret_cast<Real *>(this) + RP_CUDA_KEPT_VALUES;
    }
};

__device__ inline rp_burst_band band_of(const Step &step, int carrier)
{
    return step.band.last ? rp_burst_band{step.band.first, step.band.last}
                          : rp_burst_band_around(carrier, step.length);
}

/* The first column with the largest size(j). NaN never wins, so the column is always a valid one. */
template <class Size> __device__ int column_of_largest(Team<> team, int length, Size size)
{
    using Real = decltype(size(0));
    Real own = 0;
    int column = 0;
    each_column(team, length, [&](int j) {
        const Real value = size(j);
        column = value > own ? j : column;
        own = fmax(own, value);
    });
    const Real most = team.reduce(own, [](Real a, Real b) { return fmax(a, b); });
    return team.reduce(own == most ? column : length - 1, Earlier());
}

/* From the row to the points of its spectrum. The mean comes off twice, as in dc. */
BY_ROW(RP_CUDA_BURST_KEEP)
{
    using Sum = typename Buffers<Real, IN_TILE>::Sum;
    const Row<Real> x = row.template in<Real>(step);
    const Sum rough = sum_columns(row.team, x.length, [&](int j) { return Sum(x[j]); }) / Sum(x.length);
    const Sum rest = sum_columns(row.team, x.length, [&](int j) { return x[j] - rough; }) / Sum(x.length);
    Real largest = 0;
    each_column(row.team, x.length, [&](int j) { largest = fmax(largest, fabs(Real(x[j] - rough - rest))); });
    largest = row.team.reduce(largest, [](Real a, Real b) { return fmax(a, b); });

    KeptRow<Real> &kept = KeptRow<Real>::of(step, row.row);
    const Real scale = 1 / largest;
    each_column(row.team, x.length, [&](int j) {
        const Real sample = Real(x[j] - rough - rest) * scale;
        kept.samples()[j] = sample;
        row.template out<Complex<Real>>()[j] = {sample, 0};
    });
    if (row.team.lane == 0)
        kept.largest = largest;
}

/* The sine keeps drift from passing for the carrier, and smoothing over five bins spreads a spike of noise
 * thin. `padded` has room for the bins up to the middle one, and four values more. */
template <class Real> __device__ int find_carrier(Team<> team, Row<Complex<Real>> spectrum, Real *padded)
{
    const int bins = spectrum.length / 2 + 1;
    const Real per_bin = 1 / Real(spectrum.length);
#pragma unroll 1
    for (int k = team.lane - 2; k < bins + 2; k += team.size())
        padded[k + 2] = k >= 0 && k < bins ? power_of(spectrum[k]) * square(sinpi(Real(k) * per_bin)) : 0;
    team.sync();
    const int strongest = column_of_largest(team, bins, [&](int k) {
        const Real *near = padded + k;
        return fma(Real(3), near[2], fma(Real(2), near[1] + near[3], near[0] + near[4]));
    });
    team.sync();
    return max(strongest, 1);
}

/* From the spectrum to the conjugate of its band, whose forward transform has the envelope's magnitude. */
BY_ROW(RP_CUDA_BURST_BAND)
{
    const Row<Complex<Real>> spectrum = row.template in<Complex<Real>>(step);
    const int carrier = step.band.last ? 0 : find_carrier(row.team, spectrum, row.template out<Real>());
    const rp_burst_band band = band_of(step, carrier);
    each_column(row.team, step.length, [&](int k) {
        const bool inside = k >= band.first && k <= band.last;
        row.template out<Complex<Real>>()[k] = inside ? conjugate(spectrum[k]) : Complex<Real>{};
    });
    if (row.team.lane == 0)
        KeptRow<Real>::of(step, row.row).carrier = carrier;
}

/* From the envelope to the gated row, with no mean. Rotating it takes the centre's ramp off the phases,
 * exactly. */
BY_ROW(RP_CUDA_BURST_GATE)
{
    using Sum = typename Buffers<Real, IN_TILE>::Sum;
    const int n = step.length;
    const Row<Complex<Real>> envelope = row.template in<Complex<Real>>(step);
    const int centre = column_of_largest(row.team, n, [&](int j) { return power_of(envelope[j]); });

    KeptRow<Real> &kept = KeptRow<Real>::of(step, row.row);
    const Real carrier = step.band.last ? Real(step.band.first + step.band.last) / 2 : Real(kept.carrier);
    const Real per_sample =
        step.burst.width > 0 ? 1 / Real(step.burst.width) : carrier / (Real(RP_BURST_GATE_CYCLES) * Real(n));
    Complex<Real> *out = row.template out<Complex<Real>>(); /* at first, each sample and its gate */
    Sum gated = 0, whole = 0;
    each_column(row.team, n, [&](int j) {
        const int distance = j < n - centre ? j : j - n;
        const Real sample = kept.samples()[centre + distance];
        const Real gate = exp(-square(square(Real(distance) * per_sample)));
        out[j] = {sample, gate};
        gated += sample * gate;
        whole += gate;
    });
    const Real mean = Real(row.team.sum(gated) / row.team.sum(whole));
    each_column(row.team, n, [&](int j) { out[j] = {(out[j].re - mean) * out[j].im, 0}; });
    if (row.team.lane == 0)
        kept.centre = centre;
}

/* From the gated spectrum to the columns. Phases are measured from that of the bins' sum, so they need no
 * unwrapping. */
BY_ROW(RP_CUDA_BURST_FIT)
{
    using Sum = typename Buffers<Real, IN_TILE>::Sum;
    const KeptRow<Real> &kept = KeptRow<Real>::of(step, row.row);
    const rp_burst_band band = band_of(step, kept.carrier);
    const Row<Complex<Real>> bins = {static_cast<Complex<Real> *>(row.data) + band.first,
                                     band.last - band.first + 1};
    /* A thread has only a few bins, so this is not worth unrolling. */
    const auto each_bin = [&](auto visit) {
#pragma unroll 1
        for (int j = row.team.lane; j < bins.length; j += row.team.size())
            visit(j);
    };

    Complex<Sum> own = {};
    each_bin([&](int j) { own = own + convert<Sum>(bins[j]); });
    const Complex<Real> sum = convert<Real>(row.team.sum(own));
    each_bin([&](int j) { bins[j] = {turns_of(bins[j] * conjugate(sum)), power_of(bins[j])}; });
    const WeightedLine<Sum> line = fit_weighted<Sum>(row.team, bins, 0);

    Complex<Sum> aligned = {};
    each_bin([&](int j) {
        const Real residual = Real(bins[j].re - line.y_mean - line.slope * (Sum(j) - line.x_mean));
        Complex<Real> unit;
        sincospi(2 * residual, &unit.im, &unit.re);
        aligned = aligned + convert<Sum>(unit * sqrt(bins[j].im));
    });
    const rp_burst_fit fit = {kept.centre,
                              band.first + double(line.x_mean),
                              turns_of(sum) + line.y_mean,
                              line.slope,
                              sqrt(line.variance),
                              sqrt(power_of(row.team.sum(aligned))) * double(kept.largest)};
    double columns[RP_BURST_COLUMNS];
    rp_burst_columns(fit, step.length, step.burst.gap, step.burst.coordinates.start,
                     step.burst.coordinates.step, columns);
#pragma unroll
    for (int j = 0; j < RP_BURST_COLUMNS; j++)
        row.put(Real(columns[j]), j);
}
