/* Short transforms, which unroll into code on registers alone. */
#pragma once

#include "kernels/cuda/primitives/arithmetic.cuh"

/* exp(-2 pi i k / N) for each k, worked out by the compiler. */
template <class Real, int N> struct Roots {
    Complex<Real> at[N];

    __host__ __device__ constexpr Roots() : at()
    {
        for (int k = 0; k < N; k++)
            at[k] = {sine(4 * k + N), -sine(4 * k)};
    }

  private:
    /* The sine of k / N quarters of a turn, by Taylor's series in the first quadrant. */
    __host__ __device__ static constexpr Real sine(int k)
    {
        const int folded = k % (2 * N) <= N ? k % (2 * N) : 2 * N - k % (2 * N);
        const double x = TAU * folded / (4 * N);
        double sum = 0, term = x;
        for (int power = 1; power < 26; power += 2) {
            sum += term;
            term *= -x * x / ((power + 1) * (power + 2));
        }
        return Real(k % (4 * N) < 2 * N ? sum : -sum);
    }
};

/* Of an odd length. Bins k and N - k share their products, as do samples j and N - j. */
template <int N, int STRIDE, class Real>
__device__ __forceinline__ void odd_dft(const Complex<Real> *in, Complex<Real> *out)
{
    constexpr Roots<Real, N> roots;
    out[0] = in[0];
#pragma unroll
    for (int k = 1; k <= N / 2; k++) {
        Complex<Real> even = in[0], odd = {};
#pragma unroll
        for (int j = 1; j <= N / 2; j++) {
            const Complex<Real> a = in[j * STRIDE], b = in[(N - j) * STRIDE], w = roots.at[j * k % N];
            even = add_product(even, a + b, w.re);
            odd = j == 1 ? (a - b) * w.im : add_product(odd, a - b, w.im);
        }
        out[0] = out[0] + (in[k * STRIDE] + in[(N - k) * STRIDE]);
        out[k] = {even.re - odd.im, even.im + odd.re};
        out[N - k] = {even.re + odd.im, even.im - odd.re};
    }
}

/* The transform of in[0], in[STRIDE], ..., by decimation in time. */
template <int N, int STRIDE = 1, class Real>
__device__ __forceinline__ void dft(const Complex<Real> *in, Complex<Real> *out)
{
    if constexpr (N == 1) {
        out[0] = in[0];
    } else if constexpr (N % 2) {
        odd_dft<N, STRIDE>(in, out);
    } else {
        dft<N / 2, 2 * STRIDE>(in, out);
        dft<N / 2, 2 * STRIDE>(in + STRIDE, out + N / 2);
        constexpr Roots<Real, N> roots;
#pragma unroll
        for (int k = 0; k < N / 2; k++) {
            const Complex<Real> a = out[k], b = out[k + N / 2], w = roots.at[k];
            if (k == 0 || 4 * k == N) {
                const Complex<Real> turned = k == 0 ? b : Complex<Real>{b.im, -b.re};
                out[k] = a + turned;
                out[k + N / 2] = a - turned;
            } else {
                /* a - wb is 2a - (a + wb), which makes six instructions of eight. */
                out[k] = {fma(w.re, b.re, fma(-w.im, b.im, a.re)), fma(w.re, b.im, fma(w.im, b.re, a.im))};
                out[k + N / 2] = {fma(Real(2), a.re, -out[k].re), fma(Real(2), a.im, -out[k].im)};
            }
        }
    }
}
