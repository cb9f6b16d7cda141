/* The vectors of one variant, and the few things that C's operators cannot do with them. meson defines
 * RP_ISA, RP_LANES and RP_DOUBLE_PRECISION. A comparison gives a mask, for `choose`, `&` and `|` alone. */
#pragma once

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#if RP_DOUBLE_PRECISION
typedef double real;
typedef int64_t real_bits;
#define REAL_BYTES 8
#define BY_PRECISION(for_single, for_double) for_double
#else
typedef float real;
typedef int32_t real_bits;
#define REAL_BYTES 4
#define BY_PRECISION(for_single, for_double) for_single
#endif

#define LANES ((size_t)RP_LANES)
#define VECTOR_BYTES (RP_LANES * REAL_BYTES)

#if RP_LANES == 1 /* GCC keeps a vector of one lane in integer registers */
#define VECTOR_OF(type) type
#define CONVERT(from, type) ((type)(from))
#define LANE(v, lane) (v)
#else
#define VECTOR_OF(type) type __attribute__((vector_size(RP_LANES * sizeof(type))))
#define CONVERT(from, type) __builtin_convertvector(from, VECTOR_OF(type))
#define LANE(v, lane) (v)[lane]
#endif

typedef VECTOR_OF(real) vec;
typedef VECTOR_OF(real_bits) mask;

#define JOIN_NOW(a, b, c) a##b##c
#define JOIN(a, b, c) JOIN_NOW(a, b, c)

/* Names for the linker, which sees every variant at once. */
#define PER_PRECISION(name) JOIN(name, _, BY_PRECISION(f32, f64))
#define PER_ISA(name) JOIN(name, _, RP_ISA)
#define PER_VARIANT(name) PER_PRECISION(PER_ISA(name))

/* INTRINSIC(min) is _mm256_min_ps, or its like for this width and precision. */
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
#define INTRINSIC_PREFIX _mm512_
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
#define INTRINSIC_PREFIX _mm256_
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
#define INTRINSIC_PREFIX _mm_
#endif
#ifdef INTRINSIC_PREFIX
#define INTRINSIC(name) JOIN(INTRINSIC_PREFIX, name, BY_PRECISION(_ps, _pd))
#ifdef __AVX2__
#include <immintrin.h>
#else
#include <emmintrin.h>
#endif
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 20")
#define UNROLL_BY_FOUR _Pragma("GCC unroll 4")

#define PI ((real)M_PI)
#define TAU (2 * PI)
#define TURNS_PER_RADIAN ((real)(0.5 / M_PI))
#define REAL_EPSILON BY_PRECISION(FLT_EPSILON, DBL_EPSILON)
#define REAL_MIN BY_PRECISION(FLT_MIN, DBL_MIN)
#define REAL_INFINITY ((real)INFINITY)

INLINE vec splat(real x)
{
    return x - (vec){0};
}

INLINE real *lanes_of(vec *v)
{
    return (real *)v;
}

INLINE vec load_unaligned(const void *from)
{
    vec v;
    memcpy(&v, from, sizeof v);
    return v;
}

INLINE void store_unaligned(void *to, vec v)
{
    memcpy(to, &v, sizeof v);
}

INLINE vec lane_numbers(void)
{
    static const real numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_unaligned(numbers);
}

INLINE double sum_of_lanes(vec v)
{
    double sum = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        sum += LANE(v, lane);
    return sum;
}

/* Up to LANES values. Lanes past them are 0. */
INLINE vec load_some(const real *from, size_t count)
{
    if (count >= LANES)
        return load_unaligned(from);
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    return INTRINSIC(maskz_loadu)((1U << count) - 1, from);
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
    return INTRINSIC(maskload)(from, (__m256i)(lane_numbers() < (real)count));
#else
    vec v = splat(0);
    memcpy(&v, from, count * sizeof(real));
    return v;
#endif
}

INLINE void store_some(real *to, vec v, size_t count)
{
    if (count >= LANES) {
        store_unaligned(to, v);
        return;
    }
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    INTRINSIC(mask_storeu)(to, (1U << count) - 1, v);
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
    INTRINSIC(maskstore)(to, (__m256i)(lane_numbers() < (real)count), v);
#else
    memcpy(to, &v, count * sizeof(real));
#endif
}

union vec_bits {
    vec value;
    mask bits;
};

INLINE mask bits_of(vec v)
{
    return (union vec_bits){.value = v}.bits;
}

INLINE vec from_bits(mask bits)
{
    return (union vec_bits){.bits = bits}.value;
}

INLINE vec choose(mask where, vec then, vec otherwise)
{
#if VECTOR_BYTES == 32 && defined(__AVX2__)
    return INTRINSIC(blendv)(otherwise, then, from_bits(where));
#else
    const mask all = LANES == 1 ? -where : where;
    return from_bits(bits_of(otherwise) ^ ((bits_of(then) ^ bits_of(otherwise)) & all));
#endif
}

/* With AVX-512, GCC makes two instructions more of choose(a < b, ...). */
INLINE vec choose_if_less(vec a, vec b, vec then, vec otherwise)
{
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    return INTRINSIC(mask_blend)(BY_PRECISION(_mm512_cmplt_ps_mask, _mm512_cmplt_pd_mask)(a, b), otherwise,
                                 then);
#else
    return choose(a < b, then, otherwise);
#endif
}

INLINE bool any(mask where)
{
    real_bits found = 0;
    UNROLL
    for (size_t lane = 0; lane < LANES; lane++)
        found |= LANE(where, lane);
    return found;
}

INLINE mask is_nan(vec v)
{
    return v != v; /* NOLINT(misc-redundant-expression) */
}

INLINE vec absolute(vec v)
{
#if RP_LANES == 1
    return BY_PRECISION(fabsf, fabs)(v);
#else
    return from_bits(bits_of(v) & ~bits_of(splat((real)-0.0)));
#endif
}

INLINE vec squared(vec v)
{
    return v * v;
}

INLINE mask is_finite(vec v)
{
    return absolute(v) < REAL_INFINITY;
}

/* Both give b where either is NaN. */
INLINE vec smaller(vec a, vec b)
{
#ifdef INTRINSIC
    return INTRINSIC(min)(a, b);
#elif RP_LANES == 1
    return a < b ? a : b;
#else
    return choose(a < b, a, b);
#endif
}

INLINE vec larger(vec a, vec b)
{
#ifdef INTRINSIC
    return INTRINSIC(max)(a, b);
#elif RP_LANES == 1
    return a > b ? a : b;
#else
    return choose(a > b, a, b);
#endif
}

INLINE vec square_root(vec v)
{
#ifdef INTRINSIC
    return INTRINSIC(sqrt)(v);
#else
    for (size_t lane = 0; lane < LANES; lane++)
        lanes_of(&v)[lane] = BY_PRECISION(sqrtf, sqrt)(lanes_of(&v)[lane]);
    return v;
#endif
}

/* The nearest whole number, with ties to even. */
INLINE vec nearest(vec v)
{
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    return INTRINSIC(roundscale)(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif VECTOR_BYTES == 32 && defined(__AVX2__)
    return INTRINSIC(round)(v, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#elif RP_LANES == 1
    return BY_PRECISION(rintf, rint)(v);
#else
    const real no_fraction = 1 / REAL_EPSILON;
    const vec size = absolute(v);
    const vec rounded = choose(size < no_fraction, (size + no_fraction) - no_fraction, size);
    return from_bits(bits_of(rounded) | (bits_of(v) ^ bits_of(size)));
#endif
}

INLINE vec rounded_down(vec v)
{
    const vec whole = nearest(v);
    return choose(whole > v, whole - 1, whole);
}

typedef struct {
    vec re, im;
} cvec;

/* One complex number for all lanes. */
struct factor {
    real re, im;
};

INLINE cvec plus(cvec a, cvec b)
{
    return (cvec){a.re + b.re, a.im + b.im};
}

INLINE cvec minus(cvec a, cvec b)
{
    return (cvec){a.re - b.re, a.im - b.im};
}

INLINE cvec conjugate(cvec z)
{
    return (cvec){z.re, -z.im};
}

INLINE cvec scaled(cvec z, vec by)
{
    return (cvec){z.re * by, z.im * by};
}

INLINE cvec times(cvec z, struct factor w)
{
    return (cvec){z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}

INLINE cvec product(cvec a, cvec b)
{
    return (cvec){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
