/* Steps in which each sample stands alone. */
#pragma once

#include "kernels/cuda/tile/step.cuh"

/* Replaces each sample x by function(x, y), where y is the operand's. Both are complex if either is. */
template <class Real, class Function>
__device__ __forceinline__ void combine(const Step &step, Batch<Real> &batch, Function function)
{
    const Operand operand = step.the_operand();
    const unsigned pitch = operand.column_pitch;
    Complex<Real> others[Batch<Real>::SIZE], *y = others;
    if (!operand.is_array) {
        const Complex<Real> number = convert<Real>(operand.number);
        batch.each([&](auto &, unsigned) { *y++ = number; });
    } else if (operand.is_complex) {
        const Complex<Real> *values = operand.row<Complex<Real>>(batch.row);
        batch.each([&](auto &, unsigned j) { *y++ = read_only(values + j * pitch); });
    } else {
        const Real *values = operand.row<Real>(batch.row);
        batch.each([&](auto &, unsigned j) { *y++ = {__ldg(values + j * pitch), 0}; });
    }

    y = others;
    if (step.out_complex)
        batch.each([&](Complex<Real> &x, unsigned) { x = function(x, *y++); });
    else
        batch.each([&](Complex<Real> &x, unsigned) { x.re = function(x.re, y++->re); });
}

BY_ELEMENT(RP_KERNEL_ADD)
{
    combine(step, batch, [](auto x, auto y) { return x + y; });
}

BY_ELEMENT(RP_KERNEL_SUB)
{
    combine(step, batch, [](auto x, auto y) { return x - y; });
}

BY_ELEMENT(RP_KERNEL_MUL)
{
    combine(step, batch, [](auto x, auto y) { return x * y; });
}

BY_ELEMENT(RP_KERNEL_MULCONJ)
{
    combine(step, batch, [](auto x, auto y) { return x * conjugate(y); });
}

template <class Value> __device__ Value quotient(Value x, Value y)
{
    return x / y;
}

template <class Real> __device__ Real careful_magnitude(Complex<Real> z)
{
    return magnitude_of(z);
}

BY_ELEMENT(RP_KERNEL_DIV)
{
    combine(step, batch, [](auto x, auto y) { return call_long<quotient<decltype(x)>>(x, y); });
}

BY_ELEMENT(RP_KERNEL_WINDOW)
{
    const Real *window = static_cast<const Real *>(step.table);
    batch.each([&](Complex<Real> &z, unsigned j) { z = z * __ldg(window + j); });
}

BY_ELEMENT(RP_KERNEL_KEEP)
{
    const unsigned first = unsigned(step.slice.first), count = unsigned(step.slice.count);
    batch.each([&](Complex<Real> &z, unsigned j) { z = j - first < count ? z : Complex<Real>{}; });
}

BY_ELEMENT(RP_KERNEL_PHASE)
{
    batch.to_real([](Complex<Real> z) { return call_long<phase_of<Real>>(z); });
}

template <class Real> __device__ Complex<Real> phasor_of(Real angle)
{
    Complex<Real> z;
    if constexpr (sizeof(Real) == sizeof(float))
        sincosf(angle, &z.im, &z.re);
    else
        sincos(angle, &z.im, &z.re);
    return z;
}

BY_ELEMENT(RP_KERNEL_PHASOR)
{
    batch.each([](Complex<Real> &z, unsigned) { z = call_long<phasor_of<Real>>(z.re); });
}

/* As sqrt, without its branches for the ends of the range. */
__device__ inline float ordinary_sqrt(float x)
{
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(x));
    const float root = x * inverse;
    return fma(fma(-root, root, x), 0.5f * inverse, root);
}

__device__ inline double ordinary_sqrt(double x)
{
    return sqrt(x);
}

/* The square root will do unless the square has overflowed or lost its digits. */
BY_ELEMENT(RP_KERNEL_ABS)
{
    if (!step.is_complex)
        return batch.to_real([](Complex<Real> z) { return fabs(z.re); });
    batch.to_real([](Complex<Real> z) {
        const Real power = power_of(z);
        return power > Real(1e-30) && power < Real(1e30) ? ordinary_sqrt(power)
                                                         : call<careful_magnitude<Real>>(z);
    });
}

BY_ELEMENT(RP_KERNEL_POWER)
{
    batch.to_real([](Complex<Real> z) { return power_of(z); });
}

BY_ELEMENT(RP_KERNEL_REAL)
{
    batch.to_real([](Complex<Real> z) { return z.re; });
}

BY_ELEMENT(RP_KERNEL_IMAG)
{
    batch.to_real([](Complex<Real> z) { return z.im; });
}

BY_ELEMENT(RP_KERNEL_CONJ)
{
    batch.each([](Complex<Real> &z, unsigned) { z = conjugate(z); });
}
