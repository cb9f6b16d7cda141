/* Arithmetic on single values, which all kernels share. The tile kernel is built with no contraction, so a
 * product that should be fused with a sum says so. */
#pragma once

#include <cfloat>
#include <type_traits>

/* For one layout: see layout.cuh. */
#ifdef RP_LAYOUT
constexpr bool IS_COMPILED = true;
#else
constexpr bool IS_COMPILED = false;
#endif

/* For a long lambda. A call would put the kernel's state in local memory. */
#define INLINED __attribute__((always_inline))

constexpr double PI = 3.14159265358979323846;
constexpr double TAU = 2 * PI;

template <class Real> struct alignas(2 * sizeof(Real)) Complex {
    Real re, im;

    __device__ Complex operator+(Complex other) const
    {
        return {re + other.re, im + other.im};
    }

    __device__ Complex operator-(Complex other) const
    {
        return {re - other.re, im - other.im};
    }

    __device__ Complex operator*(Complex other) const
    {
        return {fma(re, other.re, -(im * other.im)), fma(re, other.im, im * other.re)};
    }

    __device__ Complex operator*(Real factor) const
    {
        return {re * factor, im * factor};
    }

    __device__ Complex operator/(Real divisor) const
    {
        return {re / divisor, im / divisor};
    }

    /* Smith's way, as NumPy's is: the divisor is never squared, so it may be of any size. */
    __device__ Complex operator/(Complex other) const
    {
        if (other.re == 0 && other.im == 0)
            return {re / fabs(other.re), im / fabs(other.re)};
        const bool steep = fabs(other.im) > fabs(other.re);
        const Complex a = steep ? Complex{im, -re} : *this, b = steep ? Complex{other.im, -other.re} : other;
        const Real ratio = b.im / b.re, size = b.re + b.im * ratio;
        return {(a.re + a.im * ratio) / size, (a.im - a.re * ratio) / size};
    }
};

/* A Value is a Real or a Complex<Real>. */
template <class Value> struct Parts {
    using Real = Value;
    static constexpr int COUNT = 1;
};

template <class Part> struct Parts<Complex<Part>> {
    using Real = Part;
    static constexpr int COUNT = 2;
};

template <class Value> using RealOf = typename Parts<Value>::Real;

template <class Real> __device__ Complex<Real> as_complex(Real x)
{
    return {x, 0};
}

template <class Real> __device__ Complex<Real> as_complex(Complex<Real> z)
{
    return z;
}

template <class To, class Real> __device__ To convert(Real x)
{
    return To(x);
}

template <class To, class Real> __device__ Complex<To> convert(Complex<Real> z)
{
    return {To(z.re), To(z.im)};
}

/* Through the read-only cache. */
template <class Real> __device__ Complex<Real> read_only(const Complex<Real> *z)
{
    using Pair = std::conditional_t<sizeof(Real) == sizeof(float), float2, double2>;
    const Pair pair = __ldg(reinterpret_cast<const Pair *>(z));
    return {pair.x, pair.y};
}

/* sum + z * factor */
template <class Real> __device__ Complex<Real> add_product(Complex<Real> sum, Complex<Real> z, Real factor)
{
    return {fma(z.re, factor, sum.re), fma(z.im, factor, sum.im)};
}

template <class T> __device__ T least(T a, T b)
{
    return a < b ? a : b;
}

template <class T> __device__ void swap(T &a, T &b)
{
    const T first = a;
    a = b;
    b = first;
}

template <class Real> __device__ Real square(Real x)
{
    return x * x;
}

template <class Real> __device__ Real conjugate(Real x)
{
    return x;
}

template <class Real> __device__ Complex<Real> conjugate(Complex<Real> z)
{
    return {z.re, -z.im};
}

template <class Real> __device__ bool is_zero(Complex<Real> z)
{
    return z.re == 0 && z.im == 0;
}

template <class Real> __device__ Real power_of(Complex<Real> z)
{
    return fma(z.re, z.re, z.im * z.im);
}

template <class Real> __device__ Real magnitude_of(Real x)
{
    return fabs(x);
}

template <class Real> __device__ Real magnitude_of(Complex<Real> z)
{
    return hypot(z.re, z.im);
}

/* Adding 0 turns -0 into 0, whose sign would otherwise choose between pi and -pi. */
template <class Real> __device__ Real phase_of(Complex<Real> z)
{
    return atan2(z.im + Real(0), z.re + Real(0));
}

/* The phase in turns, which is how the fits take it: unwrapping is then rounding, and half a turn
 * is exact. */
__device__ inline double turns_of(Complex<double> z)
{
    return phase_of(z) * (1 / TAU);
}

/* The line job's inner loop, so without atan2's care for infinities and magnitudes past 1e-30 to 1e37. The
 * polynomial is the minimax one for atan(t) / 2 pi on [0, 1], and errs by 2.5e-7 rad. */
__device__ inline float turns_of(Complex<float> z)
{
    const float x = fabsf(z.re), y = fabsf(z.im);
    const bool steep = y > x;
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"((steep ? y : x) + FLT_MIN));
    const float t = (steep ? x : y) * reciprocal, square = t * t;

    float series = 1.084128760e-03f;
    series = series * square - 5.348272298e-03f;
    series = series * square + 1.267249464e-02f;
    series = series * square - 2.106151453e-02f;
    series = series * square + 3.152511664e-02f;
    series = series * square - 5.302623806e-02f;
    series = series * square + 1.591543242e-01f;

    float turns = series * t;
    turns = steep ? 0.25f - turns : turns;
    turns = z.re < 0 ? 0.5f - turns : turns;
    return z.im < 0 ? -turns : turns;
}

/* a * b less the nearest whole number, with none of the product's digits lost. */
template <class Real> __device__ Real fraction_of_product(Real a, Real b)
{
    return fma(a, b, -rint(a * b));
}

/* Unlike fmax, this keeps a NaN. With || it would branch, and loads would wait for each other. */
template <class Real> __device__ Real larger(Real a, Real b)
{
    return (a > b) | bool(isnan(a)) ? a : b;
}

/* Evenly spaced values. The product is rounded before it is added, so they are NumPy's to the bit. */
struct Coordinates {
    double start, step;

    __device__ double operator[](int j) const
    {
        return start + __dmul_rn(step, j);
    }
};

/* A real row of 2m samples, read as m complex ones, has the transform Z. Given Z[k], Z[m - k] and
 * exp(-2 pi i k / 2m), this leaves the row's own bins k and m - k in their place. */
template <class Real> __device__ void split_bins(Complex<Real> &low, Complex<Real> &high, Complex<Real> root)
{
    const Complex<Real> even = {low.re + high.re, low.im - high.im};
    const Complex<Real> odd = Complex<Real>{low.im + high.im, high.re - low.re} * (root * Real(0.5));
    low = add_product(odd, even, Real(0.5));
    high = {fma(even.re, Real(0.5), -odd.re), fma(even.im, Real(-0.5), odd.im)};
}
