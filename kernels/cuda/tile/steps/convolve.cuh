/* convolve and smooth. For many taps, see add_convolution in stages.c. */
#pragma once

#include "kernels/cuda/tile/steps/fft.cuh"

/* Those that the chain lists are in the step's table. */
__device__ inline Operand taps_of(const Step &step)
{
    return step.operand.is_array ? step.the_operand() : Operand{{true, false, false, 0, 1}, step.table, {}};
}

/* Sets a column of the output, which drops the imaginary part if it is real. */
template <class Real, bool IN_TILE>
__device__ void set_column(const Step &step, const Buffers<Real, IN_TILE> &row, int j, Complex<Real> value)
{
    if (step.out_complex)
        row.template out<Complex<Real>>()[j] = value;
    else
        row.template out<Real>()[j] = value.re;
}

BY_COLUMN(RP_KERNEL_CONVOLVE)
{
    const Operand taps = taps_of(step);
    row.with_input(step, [&](auto in) {
        row.each_rolled(step.length, [&](int j) {
            const int newest = j + (step.convolution.taps - 1) / 2;
            const int begin = max(newest - (in.length - 1), 0), end = min(step.convolution.taps, newest + 1);
            Complex<Real> sum = {};
#pragma unroll 4
            for (int t = begin; t < end; t++) {
                const Complex<Real> x = as_complex(in[newest - t]);
                sum = taps.is_complex ? sum + x * taps.at<Complex<Real>>(row.row, t)
                                      : add_product(sum, x, taps.at<Real>(row.row, t));
            }
            set_column(step, row, j, sum);
        });
    });
}

template <class Real> __device__ Complex<Real> *kept_spectrum(const Step &step, uint64_t row)
{
    return static_cast<Complex<Real> *>(step.kept) + row * step.length;
}

/* Keeps the row's spectrum, and lays the taps out in its place with their middle one first. */
BY_COLUMN(RP_CUDA_CONVOLVE_TAPS)
{
    const Operand taps = taps_of(step);
    const int n = step.length, samples = step.convolution.samples, count = step.convolution.taps;
    const Real scale = 1 / Real(n);
    row.fill(step, [&](int j) {
        kept_spectrum<Real>(step, row.row)[j] = row.template in<Complex<Real>>(step)[j];
        const int middle = (count - 1) / 2, lag = j < min(samples, count - middle) ? j : j - n;
        return lag > -samples && lag >= -middle ? taps.at<Complex<Real>>(row.row, middle + lag) * scale
                                                : Complex<Real>{};
    });
}

BY_COLUMN(RP_CUDA_CONVOLVE_PRODUCT)
{
    row.fill(step, [&](int j) {
        const int k = backwards(j, step.length);
        return kept_spectrum<Real>(step, row.row)[k] * row.template in<Complex<Real>>(step)[k];
    });
}

BY_COLUMN(RP_CUDA_CONVOLVE_CUT)
{
    row.each(step.out_length,
             [&](int j) { set_column(step, row, j, row.template in<Complex<Real>>(step)[j]); });
}

/* A long window is added up in blocks, and those in double. */
template <class Real> __device__ Real weighted_sum(const Real *weights, const Real *samples, int size)
{
    const auto block_from = [&](int start) {
        Real block = 0;
#pragma unroll 4
        for (int i = start; i < min(start + RP_MOST_DIRECT_TAPS, size); i++)
            block = fma(__ldg(weights + i), samples[i], block);
        return block;
    };
    if (size <= RP_MOST_DIRECT_TAPS)
        return block_from(0);
    double sum = 0;
#pragma unroll 1
    for (int start = 0; start < size; start += RP_MOST_DIRECT_TAPS)
        sum += block_from(start);
    return Real(sum);
}

/* Within half a window of an end, the result is the polynomial of the window at that end. */
BY_COLUMN(RP_KERNEL_SMOOTH)
{
    const int size = step.smoothing.size;
    const Real *table = static_cast<const Real *>(step.table);
    row.each_rolled(step.length, [&](int j) {
        const int first = min(max(j - size / 2, 0), step.length - size);
        const bool is_middle = j - first == size / 2;
        Real sum = 0;
#pragma unroll 1
        for (int k = is_middle ? 0 : 1; k <= (is_middle ? 0 : step.smoothing.order + 1); k++) {
            const Real *weights = table + k * size;
            const Real term = weighted_sum(weights, static_cast<const Real *>(row.data) + first, size);
            sum = is_middle ? term : fma(term, __ldg(weights + j - first), sum);
        }
        row.template out<Real>()[j] = sum;
    });
}
