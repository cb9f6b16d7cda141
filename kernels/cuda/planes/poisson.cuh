/* Solves Poisson's equation on planes whose edges are mirrors, as kernels/chain/planes/unwrap2.h describes
 * it. Two lines of a plane share a complex transform, since the cosine transform is linear and real. */
#pragma once

#include "kernels/cuda/primitives/launch.cuh"

#include <cufft.h>

extern "C" {
#include "kernels/chain/planes/unwrap2.h"
#include "kernels/cuda/base/transform.h"
}

template <class Real> struct Poisson {
    rp_lines lines;
    const Real *source;
    Real *solution;        /* and before that the spectrum, whose lines lie end to end */
    Complex<Real> *points; /* with room for whole batches of the transform */

    __host__ __device__ unsigned pairs() const
    {
        return unsigned(lines.count + 1) / 2;
    }

    /* Sample j of a pair of lines that lie so far apart. A last line may have no partner. */
    __device__ Complex<Real> pair_at(const Real *planes, uint64_t pair, uint64_t pitch, uint64_t offset) const
    {
        const uint64_t plane = pair / pairs(), line = 2 * (pair - plane * pairs());
        const Real *first = planes + plane * lines.item_samples + line * pitch + offset;
        return {first[0], line + 1 < lines.count ? first[pitch] : 0};
    }

    __device__ const Complex<Real> *points_of(uint64_t plane, unsigned line) const
    {
        return points + (plane * pairs() + line / 2) * lines.length;
    }

    /* exp(i pi k / 2n) */
    __device__ Complex<Real> turn(int k) const
    {
        Complex<Real> root;
        sincospi(Real(k) / Real(2 * lines.length), &root.im, &root.re);
        return root;
    }

    /* Twice the sum of cosines, once the points have been transformed. */
    __device__ Real bin(uint64_t row, int k) const
    {
        const unsigned line = unsigned(row % lines.count);
        const Complex<Real> *bins = points_of(row / lines.count, line), root = turn(k);
        const Complex<Real> both = bins[k] * conjugate(root) + bins[k ? lines.length - k : 0] * root;
        return line % 2 ? both.im : both.re;
    }

    __device__ Complex<Real> inverse_point(uint64_t pair, int k) const
    {
        const Complex<Real> low = pair_at(solution, pair, lines.length, k);
        const Complex<Real> high =
            k ? pair_at(solution, pair, lines.length, lines.length - k) : Complex<Real>{};
        return Complex<Real>{low.re + high.im, low.im - high.re} * turn(k);
    }

    /* Once the inverse's points have been transformed. */
    __device__ Real sample(uint64_t plane, unsigned at) const
    {
        const unsigned n = unsigned(lines.length), count = unsigned(lines.count);
        const unsigned line = lines.stride == 1 ? at / n : at % count,
                       j = lines.stride == 1 ? at % n : at / count;
        const Complex<Real> both = points_of(plane, line)[rp_inverse_cosine_place(j, n)];
        return (line % 2 ? both.im : both.re) / Real(2 * n);
    }
};

/* A plane has few bins beside the GPU's threads, so small blocks spread them out, and each thread loads many
 * lines ahead of its recurrence. */
constexpr int RECURRING_THREADS = 64, LINES_AHEAD = 16;

/* Calls visit(bin) for one bin of `count` lines. */
template <class Real, class Visit> __device__ void each_line(Real *bin, int64_t pitch, int count, Visit visit)
{
    for (int first = 0; first < count; first += LINES_AHEAD, bin += LINES_AHEAD * pitch) {
        Real ahead[LINES_AHEAD];
#pragma unroll
        for (int i = 0; i < LINES_AHEAD; i++)
            ahead[i] = first + i < count ? bin[i * pitch] : 0;
#pragma unroll
        for (int i = 0; i < LINES_AHEAD; i++)
            if (first + i < count)
                visit(ahead[i], bin[i * pitch]);
    }
}

template <class Real>
__global__ __launch_bounds__(RECURRING_THREADS) void recur_across_lines(rp_lines lines, Real *spectra,
                                                                        uint64_t bins)
{
    const uint64_t number = uint64_t(blockIdx.x) * RECURRING_THREADS + threadIdx.x, k = number % lines.length;
    if (number >= bins)
        return;
    const rp_poisson_bin bin = rp_poisson_bin_of(k, lines);
    const int64_t pitch = lines.length;
    const int count = int(lines.count);
    Real *first = spectra + number / lines.length * lines.item_samples + k;

    double from_start = 0, from_end = 0, power = 1;
    each_line(first, pitch, count, [&](Real given, Real &) {
        from_start += power * given;
        power *= bin.pole;
        from_end = given + bin.pole * from_end;
    });
    double state = bin.near * from_start + bin.far * from_end;
    each_line(first, pitch, count,
              [&](Real given, Real &to) { to = Real(state = given + bin.pole * state); });
    state *= bin.last;
    each_line(first + (count - 1) * pitch, -pitch, count,
              [&](Real given, Real &to) { to = Real(state = bin.pole * (given + state)); });
}

/* In the end, each sample of the solution exceeds its neighbours by the source in all. */
template <class Real>
bool solve_poisson(Poisson<Real> poisson, rp_cuda_transform *transform, void *cufft_work,
                   const rp_cuda_rows *rows, rp_error *error)
{
    const rp_lines lines = poisson.lines;
    const uint64_t pairs = rows->count * poisson.pairs(), bins = rows->count * lines.length;
    const Matrix<Complex<Real>> points(poisson.points, lines.length);
    const cudaStream_t stream = rows->stream;
    if (!fill(points, pairs, stream, error,
              [=] __device__(uint64_t pair, int place) {
                  const uint64_t j = rp_cosine_sample(place, unsigned(lines.length));
                  return poisson.pair_at(poisson.source, pair, lines.pitch, j * lines.stride);
              }) ||
        !rp_cuda_transform_run(transform, poisson.points, pairs, cufft_work, rows->track, stream, error) ||
        !fill(Matrix<Real>(poisson.solution, lines.length), rows->count * lines.count, stream, error,
              [=] __device__(uint64_t row, int k) { return poisson.bin(row, k); }))
        return false;
    recur_across_lines<<<rp_divide_up(bins, RECURRING_THREADS), RECURRING_THREADS, 0, stream>>>(
        lines, poisson.solution, bins);
    return rp_cuda_launched(error) &&
           fill(points, pairs, stream, error,
                [=] __device__(uint64_t pair, int k) { return poisson.inverse_point(pair, k); }) &&
           rp_cuda_transform_run(transform, poisson.points, pairs, cufft_work, rows->track, stream, error) &&
           fill(Matrix<Real>(poisson.solution, lines.item_samples), rows->count, stream, error,
                [=] __device__(uint64_t plane, int at) { return poisson.sample(plane, at); });
}
