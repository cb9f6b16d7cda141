/* rfft, on cuFFT's complex transform. */
#include "kernels/cuda/launch.cuh"

extern "C" {
#include "kernels/cuda/transform.h"
}

namespace
{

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

/* Bin k of a real row of n samples, from the transform of its packed form. */
template <class Real> __device__ Complex<Real> bin_of(Row<const Complex<Real>> packed, int n, int k)
{
    if (n % 2)
        return {packed[k].re, k ? packed[k].im : 0};
    double sine, cosine;
    sincospi(-2.0 * k / n, &sine, &cosine);
    Complex<Real> bin = packed[k < packed.length ? k : 0], mirror = packed[k ? packed.length - k : 0];
    split_bins(bin, mirror, {Real(cosine), Real(sine)});
    return bin;
}

template <class Real> bool unpack(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const rp_transform transform = step->transform;
    const Matrix<const Complex<Real>> in(rows->data, rp_cuda_rfft_points(transform.n));
    return fill_rows<Complex<Real>>(rows, step->out.length, error, [=] __device__(uint64_t row, int k) {
        const Complex<Real> bin = bin_of(in[row], int(transform.n), k);
        return k == 0 && transform.zero_dc ? bin * Real(0) : bin;
    });
}

} // namespace

bool rp_cuda_rfft(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    /* One point is its own transform, and has none made for it. */
    return BY_PRECISION(rows, pack, ready->step, rows, error) &&
           (!ready->transform || rp_cuda_transform_run(ready->transform, CUFFT_FORWARD, rows->data,
                                                       rows->count, rows->work, rows->stream, error)) &&
           BY_PRECISION(rows, unpack, ready->step, rows, error);
}
