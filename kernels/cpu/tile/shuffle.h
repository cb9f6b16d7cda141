/* Moves values between lanes, for loading and storing tiles. */
#pragma once

#include "kernels/cpu/tile/vector.h"

/* A lane list is f(lane, ...) for each lane. */
#define LANE_LIST_1(f, at, ...) f((at), __VA_ARGS__)
#define LANE_LIST_2(f, at, ...) LANE_LIST_1(f, at, __VA_ARGS__), LANE_LIST_1(f, (at) + 1, __VA_ARGS__)
#define LANE_LIST_4(f, at, ...) LANE_LIST_2(f, at, __VA_ARGS__), LANE_LIST_2(f, (at) + 2, __VA_ARGS__)
#define LANE_LIST_8(f, at, ...) LANE_LIST_4(f, at, __VA_ARGS__), LANE_LIST_4(f, (at) + 4, __VA_ARGS__)
#define LANE_LIST_16(f, at, ...) LANE_LIST_8(f, at, __VA_ARGS__), LANE_LIST_8(f, (at) + 8, __VA_ARGS__)
#define LANE_LIST(f, ...) JOIN(LANE_LIST, _, RP_LANES)(f, 0, __VA_ARGS__)

#if RP_LANES > 1
/* Each lane takes lane f(lane, ...) of a and b laid end to end. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, LANE_LIST(__VA_ARGS__))
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){LANE_LIST(__VA_ARGS__)})
#endif

/* Within each group of lanes, takes units in turn from one half of a and the same half of b. */
#define ZIPPED(lane, unit, group, half)                                                   \
    ((lane) / (unit) % 2 * RP_LANES + (lane) / (group) * (group) + (half) * (group) / 2 + \
     (lane) % (group) / (2 * (unit)) * (unit) + (lane) % (unit))
#define EVERY_OTHER(lane, first) (2 * (lane) + (first))
#define SHIFTED_IN(lane, by) (RP_LANES + (lane) - (by) % RP_LANES)

/* Shuffles are cheapest when they stay within 16 bytes, or move 16 bytes whole. */
#define PIECE_LANES (16 / REAL_BYTES)
#define PIECES (RP_LANES / PIECE_LANES)
#endif

/* Turns LANES complex numbers, as they lie in memory, into their real and their imaginary parts. */
INLINE cvec split_parts(vec low, vec high)
{
#if RP_LANES > 1
    return (cvec){SHUFFLE(low, high, EVERY_OTHER, 0), SHUFFLE(low, high, EVERY_OTHER, 1)};
#else
    return (cvec){low, high};
#endif
}

INLINE void store_joined(real *to, cvec z)
{
#if RP_LANES > 1
    store_unaligned(to, SHUFFLE(z.re, z.im, ZIPPED, 1, RP_LANES, 0));
    store_unaligned(to + LANES, SHUFFLE(z.re, z.im, ZIPPED, 1, RP_LANES, 1));
#else
    to[0] = z.re;
    to[1] = z.im;
#endif
}

/* Each lane gets the sum of itself and the lanes before it. */
INLINE vec running_sums(vec v)
{
#if RP_LANES > 1
    v += SHUFFLE(splat(0), v, SHIFTED_IN, 1);
    v += LANES > 2 ? SHUFFLE(splat(0), v, SHIFTED_IN, 2) : splat(0);
    v += LANES > 4 ? SHUFFLE(splat(0), v, SHIFTED_IN, 4) : splat(0);
    v += LANES > 8 ? SHUFFLE(splat(0), v, SHIFTED_IN, 8) : splat(0);
#endif
    return v;
}

/* Riffling n things log2(n) times transposes them: first the lanes of each piece, then the pieces. */
INLINE void transpose(vec square[LANES])
{
#if RP_LANES > 1
    vec was[LANES];
    UNROLL
    for (size_t riffled = 1; riffled < PIECE_LANES; riffled *= 2) {
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            was[i] = square[i];
        UNROLL
        for (size_t i = 0; i < LANES; i += 2) {
            const size_t a = i - i % PIECE_LANES / 2, b = a + PIECE_LANES / 2;
            square[i] = SHUFFLE(was[a], was[b], ZIPPED, 1, PIECE_LANES, 0);
            square[i + 1] = SHUFFLE(was[a], was[b], ZIPPED, 1, PIECE_LANES, 1);
        }
    }
#if PIECES > 1
    UNROLL
    for (size_t riffled = 1; riffled < PIECES; riffled *= 2) {
        UNROLL
        for (size_t i = 0; i < LANES; i++)
            was[i] = square[i];
        UNROLL
        for (size_t a = 0; a < LANES / 2; a++) {
            const size_t b = a + LANES / 2, i = 2 * a - a % PIECE_LANES;
            square[i] = SHUFFLE(was[a], was[b], ZIPPED, PIECE_LANES, RP_LANES, 0);
            square[i + PIECE_LANES] = SHUFFLE(was[a], was[b], ZIPPED, PIECE_LANES, RP_LANES, 1);
        }
    }
#endif
#endif
}
