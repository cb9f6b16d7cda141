/* The parts of the four transforms and of hilbert: see add_transform in stages.c. An inverse is scaled on its
 * way in. */
#pragma once

#include "kernels/cuda/primitives/dft.cuh"
#include "kernels/cuda/tile/step.cuh"

DECLARE(RP_KERNEL_RFFT, RP_CUDA_IN_PARTS);
DECLARE(RP_KERNEL_FFT, RP_CUDA_IN_PARTS);
DECLARE(RP_KERNEL_IFFT, RP_CUDA_IN_PARTS);
DECLARE(RP_KERNEL_IRFFT, RP_CUDA_IN_PARTS);
DECLARE(RP_KERNEL_HILBERT, RP_CUDA_IN_PARTS);

/* The forward transform of points read in this order is their inverse transform. */
__device__ inline int backwards(int j, int count)
{
    return j ? count - j : 0;
}

BY_COLUMN(RP_CUDA_PAD)
{
    const bool is_inverse = step.transform.is_inverse;
    const Real scale = is_inverse ? 1 / Real(step.out_length) : 1;
    if (!step.out_complex)
        return row.fill(step,
                        [&](int j) { return j < step.length ? row.template in<Real>(step)[j] : Real(0); });
    row.with_input(step, [&](auto in) {
        row.fill(step, [&](int j) {
            const int from = is_inverse ? backwards(j, step.out_length) : j;
            return from < in.length ? as_complex(in[from]) * scale : Complex<Real>{};
        });
    });
}

/* exp(-2 pi i k / n). A long row has no table, which would be as large as itself. */
template <class Real, bool IN_TILE> __device__ Complex<Real> root_of(const Step &step, int k)
{
    if constexpr (IN_TILE) {
        return read_only(static_cast<const Complex<Real> *>(step.table) + k);
    } else {
        double sine, cosine;
        sincospi(-2.0 * k / step.transform.n, &sine, &cosine);
        return {Real(cosine), Real(sine)};
    }
}

BY_COLUMN(RP_CUDA_SPLIT)
{
    const Row<Complex<Real>> in = row.template in<Complex<Real>>(step);
    Complex<Real> *bins = row.template out<Complex<Real>>();
    const Real dc_scale = step.transform.zero_dc ? 0 : 1;
    if (step.transform.n % 2)
        return row.fill(step, [&](int k) { return k ? in[k] : as_complex(in[0].re * dc_scale); });
    row.each(in.length / 2 + 1, [&](int k) {
        Complex<Real> low = in[k], high = in[backwards(k, in.length)];
        split_bins(low, high, root_of<Real, IN_TILE>(step, k));
        bins[in.length - k] = high;
        bins[k] = k ? low : low * dc_scale;
    });
}

/* The inverse of SPLIT, read backwards. */
BY_COLUMN(RP_CUDA_JOIN)
{
    const int n = step.transform.n;
    const Real scale = 1 / Real(n);
    const auto bin = [&](int k) {
        if (k >= step.length)
            return Complex<Real>{};
        const Complex<Real> z = step.is_complex ? row.template in<Complex<Real>>(step)[k]
                                                : as_complex(row.template in<Real>(step)[k]);
        return k == 0 || 2 * k == n ? as_complex(z.re * scale) : z * scale;
    };
    row.fill(step, [&](int j) {
        const int k = backwards(j, step.out_length);
        if (n % 2)
            return k <= n / 2 ? bin(k) : conjugate(bin(n - k));
        const Complex<Real> low = bin(k), high = conjugate(bin(n / 2 - k));
        const Complex<Real> even = low + high,
                            odd = (low - high) * conjugate(root_of<Real, IN_TILE>(step, k));
        return Complex<Real>{even.re - odd.im, even.im + odd.re};
    });
}

/* Doubles the positive frequencies and drops the negative ones, read backwards. */
BY_COLUMN(RP_CUDA_ONE_SIDE)
{
    const int n = step.length;
    const Real scale = 1 / Real(n);
    row.fill(step, [&](int j) {
        const int k = backwards(j, n);
        return k > n / 2
                   ? Complex<Real>{}
                   : row.template in<Complex<Real>>(step)[k] * (k == 0 || 2 * k == n ? scale : 2 * scale);
    });
}

/* A product, so that a NaN stays. */
BY_ELEMENT(RP_CUDA_CLEAR_DC)
{
    if (batch.first == 0)
        batch.at[0] = batch.at[0] * Real(0);
}

/* The table has a root's powers 1, 2, 4 and 8, a span apart. */
template <int RADIX, class Real>
__device__ __forceinline__ void twiddle(Complex<Real> *x, const Complex<Real> *table, int span)
{
    Complex<Real> powers[RADIX];
#pragma unroll
    for (int r = 1; r < RADIX; r++) {
        const int top = r >= 8 ? 8 : r >= 4 ? 4 : r >= 2 ? 2 : 1;
        if (r == top) {
            powers[r] = read_only(table);
            table += span;
        } else {
            powers[r] = powers[top] * powers[r - top];
        }
        x[r] = x[r] * powers[r];
    }
}

/* One pass of Stockham's transform. It joins transforms of `span` points into ones of `span * RADIX`. */
template <int RADIX, class Real>
__device__ __forceinline__ void butterflies(const Step &step, const Buffers<Real, true> &row)
{
    const auto &pass = step.pass;
    /* A float is exact for the lengths that a tile holds, and far quicker than dividing by a variable. */
    const float inverse = __frcp_rn(float(pass.span));
    const auto group_of = [&](int j) {
        return IS_COMPILED ? int(unsigned(j) / pass.span) : int((float(j) + 0.5f) * inverse);
    };

    const int pitch = unsigned(step.is_complex ? step.length : step.length / 2) / RADIX;
    const int count =
        pass.reads_gaps ? unsigned(step.out_complex ? step.out_length : step.out_length / 2) / RADIX : pitch;
#pragma unroll(IS_COMPILED ? 32 / RADIX : 1)
    for (int start = 0; start < count; start += row.team.size()) {
        const int j = start + row.team.lane, group = group_of(j), k = j - group * pass.span;
        if (j >= count)
            break;
        Complex<Real> x[RADIX], y[RADIX];
        const Complex<Real> *from =
            static_cast<const Complex<Real> *>(row.data) + j + (pass.reads_gaps ? group : 0);
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            x[r] = from[r * pitch];
        if (pass.span > 1)
            twiddle<RADIX>(x, static_cast<const Complex<Real> *>(step.table) + k, pass.span);
        dft<RADIX>(x, y);
        Complex<Real> *to =
            row.template out<Complex<Real>>() + group * (pass.span * RADIX + pass.writes_gaps) + k;
#pragma unroll
        for (int r = 0; r < RADIX; r++)
            to[r * pass.span] = y[r];
    }
}

template <int RADIX = RP_CUDA_LARGEST_RADIX, class Real>
__device__ __forceinline__ void by_radix(const Step &step, const Buffers<Real, true> &row)
{
    if constexpr (RP_CUDA_HAS_RADIX(RADIX, sizeof(Real) == sizeof(double)) && may_use_radix(RADIX))
        if (step.pass.radix == RADIX)
            return butterflies<RADIX>(step, row);
    if constexpr (RADIX > 1)
        by_radix<RADIX - 1>(step, row);
}

ON_BUFFERS(RP_CUDA_PASS, RP_CUDA_IN_TILE)
{
    by_radix(step, row);
}
