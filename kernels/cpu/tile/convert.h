/* Converts samples of any real type to the working precision, a vector at a time. */
#pragma once

#include "common/array.h"
#include "kernels/cpu/tile/vector.h"

#define NATIVE_TYPE BY_PRECISION(RP_F32, RP_F64)

typedef VECTOR_OF(int32_t) integers;

#define READ(type, from)                        \
    __extension__({                             \
        VECTOR_OF(type) values;                 \
        memcpy(&values, (from), sizeof values); \
        values;                                 \
    })

/* GCC widens small integers one lane at a time unless it is told the instruction. */
#if defined(__AVX2__) && defined(INTRINSIC)
INLINE __m128i read_low(const void *from, size_t bytes)
{
    return bytes == 4 ? _mm_loadu_si32(from) : bytes == 8 ? _mm_loadu_si64(from) : _mm_loadu_si128(from);
}

#if RP_LANES == 16
#define READ_8_BITS(from) read_low(from, 16)
#define READ_16_BITS(from) _mm256_loadu_si256((const void *)(from))
#define WIDEN(sign, bits, from) ((integers)_mm512_cvtep##sign##bits##_epi32(READ_##bits##_BITS(from)))
#elif RP_LANES == 8
#define WIDEN(sign, bits, from) ((integers)_mm256_cvtep##sign##bits##_epi32(read_low(from, bits)))
#else
#define WIDEN(sign, bits, from) ((integers)_mm_cvtep##sign##bits##_epi32(read_low(from, (bits) / 2)))
#endif
#else
#define TYPE_i(bits) int##bits##_t
#define TYPE_u(bits) uint##bits##_t
#define WIDEN(sign, bits, from) CONVERT(READ(TYPE_##sign(bits), from), int32_t)
#endif

/* A half's bits, moved into a float's place, are off by the difference of the exponents' biases. */
INLINE vec from_half(integers half)
{
    union {
        integers bits;
        VECTOR_OF(float) value;
    } single = {(half & 0x7fff) << 13};
    const integers special = ((half & 0x7c00) + 0x400) >> 15; /* 1 for infinity and NaN */
    single.bits |= -special & 0x7f800000;
    single.value *= 0x1p112F;
    single.bits |= -(half >> 15) & INT32_MIN;
    return CONVERT(single.value, real);
}

/* Converts `count` vectors, each from LANES adjacent values, `pitch` bytes after the one before. */
static void convert(enum rp_type type, const char *from, size_t pitch, void *start, size_t to_pitch,
                    size_t count)
{
#define CASE(type, expression)                                                    \
    case type:                                                                    \
        for (size_t i = 0; i < count; i++, from += pitch, to += to_pitch * LANES) \
            store_unaligned(to, expression);                                      \
        break

    real *to = start;
    switch (type) {
        CASE(RP_BOOL, CONVERT((WIDEN(u, 8, from) + 255) >> 8, real));
        CASE(RP_I8, CONVERT(WIDEN(i, 8, from), real));
        CASE(RP_U8, CONVERT(WIDEN(u, 8, from), real));
        CASE(RP_I16, CONVERT(WIDEN(i, 16, from), real));
        CASE(RP_U16, CONVERT(WIDEN(u, 16, from), real));
        CASE(RP_I32, CONVERT(READ(int32_t, from), real));
        CASE(RP_U32, CONVERT(READ(uint32_t, from), real));
        CASE(RP_I64, CONVERT(READ(int64_t, from), real));
        CASE(RP_U64, CONVERT(READ(uint64_t, from), real));
        CASE(RP_F16, from_half(WIDEN(u, 16, from)));
        CASE(RP_F32, CONVERT(READ(float, from), real));
        CASE(RP_F64, CONVERT(READ(double, from), real));
    default:
        break;
    }
#undef CASE
}
