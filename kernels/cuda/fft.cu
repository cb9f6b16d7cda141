/* The four transforms, all on cuFFT's complex one. An inverse is scaled on its way in. */
#include "kernels/cuda/launch.cuh"

extern "C" {
#include "kernels/cuda/transform.h"
}

namespace
{

/* One point is its own transform, and has none made for it. */
bool transform(const rp_cuda_step *ready, int direction, rp_cuda_rows *rows, rp_error *error)
{
    return !ready->transform || rp_cuda_transform_run(ready->transform, direction, rows->data, rows->count,
                                                      rows->work, rows->track, rows->stream, error);
}

/* Cuts or pads the rows to n samples, and makes them complex: an even row's in pairs, an odd one's singly. */
template <class Real> bool pack(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const uint64_t n = step->transform.n;
    const Matrix<const Real> in(rows->data, step->in.length);
    if (n % 2)
        return fill_rows<Complex<Real>>(rows, n, error, [=] __device__(uint64_t row, int j) {
            return as_complex(j < in.length ? in[row][j] : Real(0));
        });
    return n == step->in.length || fill_rows<Real>(rows, n, error, [=] __device__(uint64_t row, int j) {
               return j < in.length ? in[row][j] : Real(0);
           });
}

/* exp(-2 pi i k / n) */
template <class Real> __device__ Complex<Real> root_of(int k, int n)
{
    double sine, cosine;
    sincospi(-2.0 * k / n, &sine, &cosine);
    return {Real(cosine), Real(sine)};
}

/* Bin k of a real row of n samples, from the transform of its packed form. */
template <class Real> __device__ Complex<Real> bin_of(Row<const Complex<Real>> packed, int n, int k)
{
    if (n % 2)
        return {packed[k].re, k ? packed[k].im : 0};
    Complex<Real> bin = packed[k < packed.length ? k : 0], mirror = packed[k ? packed.length - k : 0];
    split_bins(bin, mirror, root_of<Real>(k, n));
    return bin;
}

template <class Real> bool unpack(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const rp_transform transform = step->transform;
    const Matrix<const Complex<Real>> in(rows->data, rp_cuda_points(step));
    return fill_rows<Complex<Real>>(rows, step->out.length, error, [=] __device__(uint64_t row, int k) {
        const Complex<Real> bin = bin_of(in[row], int(transform.n), k);
        return k == 0 && transform.zero_dc ? bin * Real(0) : bin;
    });
}

/* The inverse of bin_of: point k of the transform of a real row's packed form, over the number of points. */
template <class Real, class Given> __device__ Complex<Real> point_of(Given given, int length, int n, int k)
{
    const auto bin = [&](int j) {
        const Complex<Real> z = j < length ? given(j) * Real(1.0 / n) : Complex<Real>{};
        return j == 0 || 2 * j == n ? as_complex(z.re) : z;
    };
    if (n % 2)
        return k <= n / 2 ? bin(k) : conjugate(bin(n - k));
    const Complex<Real> low = bin(k), high = conjugate(bin(n / 2 - k));
    const Complex<Real> even = low + high, odd = (low - high) * conjugate(root_of<Real>(k, n));
    return {even.re - odd.im, even.im + odd.re};
}

template <class Real> bool irfft(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const int n = int(ready->step->transform.n), length = int(ready->step->in.length);
    const Operand<Complex<Real>> bins(ready->step->in, *rows);
    const auto point = [=] __device__(uint64_t row, int k) {
        return point_of<Real>([&](int j) { return bins(row, j); }, length, n, k);
    };
    if (!fill_rows<Complex<Real>>(rows, rp_cuda_points(ready->step), error, point) ||
        !transform(ready, CUFFT_INVERSE, rows, error))
        return false;

    const Matrix<const Complex<Real>> packed(rows->data, n);
    return n % 2 == 0 ||
           fill_rows<Real>(rows, n, error, [=] __device__(uint64_t row, int j) { return packed[row][j].re; });
}

template <class Real> bool fft(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const rp_step *step = ready->step;
    const bool is_inverse = step->kernel == RP_KERNEL_IFFT;
    const int n = int(step->transform.n), length = int(step->in.length);
    const Real scale = is_inverse ? Real(1.0 / n) : 1;
    const Operand<Complex<Real>> in(step->in, *rows);
    const auto padded = [=] __device__(uint64_t row, int j) {
        return j < length ? in(row, j) * scale : Complex<Real>{};
    };
    const bool is_ready = step->in.is_complex && n == length && !is_inverse;
    if (!(is_ready || fill_rows<Complex<Real>>(rows, n, error, padded)) ||
        !transform(ready, is_inverse ? CUFFT_INVERSE : CUFFT_FORWARD, rows, error))
        return false;

    const Matrix<Complex<Real>> bins(rows->data, n);
    return !step->transform.zero_dc || each_row(rows, 1, error, [=] __device__(auto, uint64_t row) {
        bins[row][0] = bins[row][0] * Real(0);
    });
}

} // namespace

bool rp_cuda_rfft(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, pack, ready->step, rows, error) &&
           transform(ready, CUFFT_FORWARD, rows, error) &&
           BY_PRECISION(rows, unpack, ready->step, rows, error);
}

bool rp_cuda_irfft(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, irfft, ready, rows, error);
}

bool rp_cuda_fft(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, fft, ready, rows, error);
}
