/* Steps in which each sample stands alone. */
#include "kernels/cuda/launch.cuh"

namespace
{

/* Replaces each sample x, of column j, by function(x, j). */
template <class In, class Out, class Function>
bool map_samples(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error, Function function)
{
    const Matrix<const In> in(rows->data, ready->step->in.length);
    return fill_rows<Out>(rows, in.length, error,
                          [=] __device__(uint64_t row, int j) { return function(in[row][j], j); });
}

template <class Value> bool window(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const auto *table = static_cast<const RealOf<Value> *>(ready->table.data);
    return map_samples<Value, Value>(ready, rows, error,
                                     [=] __device__(Value x, int j) { return x * table[j]; });
}

template <class Value> bool phase(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return map_samples<Value, RealOf<Value>>(ready, rows, error,
                                             [] __device__(Value x, int) { return phase_of(as_complex(x)); });
}

template <class Value> bool magnitude(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return map_samples<Value, RealOf<Value>>(ready, rows, error,
                                             [] __device__(Value x, int) { return magnitude_of(x); });
}

template <class Value> bool power(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return map_samples<Value, RealOf<Value>>(ready, rows, error,
                                             [] __device__(Value x, int) { return power_of(as_complex(x)); });
}

template <class Real> bool real(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return map_samples<Complex<Real>, Real>(ready, rows, error,
                                            [] __device__(Complex<Real> z, int) { return z.re; });
}

template <class Value> bool imag(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return map_samples<Value, RealOf<Value>>(ready, rows, error,
                                             [] __device__(Value x, int) { return as_complex(x).im; });
}

template <class Real> bool conj(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return map_samples<Complex<Real>, Complex<Real>>(
        ready, rows, error, [] __device__(Complex<Real> z, int) { return conjugate(z); });
}

template <class Value, class Function>
bool combine_as(const rp_step *step, rp_cuda_rows *rows, rp_error *error, Function function)
{
    const Operand<Value> x(step->in, *rows), y(step->operand, *rows);
    return fill_rows<Value>(rows, step->in.length, error,
                            [=] __device__(uint64_t row, int j) { return function(x(row, j), y(row, j)); });
}

/* Replaces each sample x by function(x, y), where y is the operand's. Both are complex if either is. */
template <class Function>
bool combine(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error, Function function)
{
    return BY_VALUE(rows, ready->step->out.is_complex, combine_as, ready->step, rows, error, function);
}

} // namespace

bool rp_cuda_window(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, window, ready, rows, error);
}

bool rp_cuda_phase(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, phase, ready, rows, error);
}

bool rp_cuda_abs(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, magnitude, ready, rows, error);
}

bool rp_cuda_power(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, power, ready, rows, error);
}

bool rp_cuda_real(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, real, ready, rows, error);
}

bool rp_cuda_imag(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, imag, ready, rows, error);
}

bool rp_cuda_conj(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, conj, ready, rows, error);
}

bool rp_cuda_add(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return combine(ready, rows, error, [] __device__(auto x, auto y) { return x + y; });
}

bool rp_cuda_sub(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return combine(ready, rows, error, [] __device__(auto x, auto y) { return x - y; });
}

bool rp_cuda_mul(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return combine(ready, rows, error, [] __device__(auto x, auto y) { return x * y; });
}

bool rp_cuda_div(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return combine(ready, rows, error, [] __device__(auto x, auto y) { return x / y; });
}

bool rp_cuda_mulconj(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return combine(ready, rows, error, [] __device__(auto x, auto y) { return x * conjugate(y); });
}
