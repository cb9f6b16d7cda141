/* Trilinear interpolation of a volume, at a position for each lane. */
#pragma once

#include "kernels/cpu/tile/vector.h"

/* In C order, with the border of zeros that kernels/chain/tomography/render.h describes. */
struct bordered_volume {
    real *voxels;
    size_t pitch, slice_pitch;
    real ends[3]; /* where the far border lies */
};

/* A value and the next one of its row. */
struct neighbours {
    vec left, right;
};

#if RP_LANES == 1

typedef size_t voxel_offsets;

INLINE voxel_offsets offsets_of(mask slice, size_t slice_pitch, mask within)
{
    return (size_t)slice * slice_pitch + (size_t)within;
}

INLINE struct neighbours load_neighbours(const real *from, voxel_offsets at)
{
    return (struct neighbours){from[at], from[at + 1]};
}

#else

typedef uint64_t words __attribute__((vector_size(VECTOR_BYTES)));

INLINE uint64_t word_at(const real *from)
{
    uint64_t word;
    memcpy(&word, from, sizeof word);
    return word;
}

/* Eight bytes from each offset. The gather instruction is slower: see "Rendering" in docs/cpu.md. */
INLINE words gather_words(const real *from, words at)
{
    return (words)
    {
        word_at(from + at[0]), word_at(from + at[1]),
#if VECTOR_BYTES >= 32
            word_at(from + at[2]), word_at(from + at[3]),
#endif
#if VECTOR_BYTES == 64
            word_at(from + at[4]), word_at(from + at[5]), word_at(from + at[6]), word_at(from + at[7]),
#endif
    };
}

#if RP_DOUBLE_PRECISION

typedef words voxel_offsets;

INLINE voxel_offsets offsets_of(mask slice, size_t slice_pitch, mask within)
{
    return (words)slice * slice_pitch + (words)within;
}

INLINE struct neighbours load_neighbours(const real *from, voxel_offsets at)
{
    return (struct neighbours){(vec)gather_words(from, at), (vec)gather_words(from + 1, at)};
}

#else

/* An offset needs 64 bits, and so do two neighbours. So the even lanes and the odd ones are gathered apart,
 * with one load for both values. */
typedef struct {
    words even, odd;
} voxel_offsets;

#define LOW_HALF ((uint64_t)UINT32_MAX)

INLINE voxel_offsets offsets_of(mask slice, size_t slice_pitch, mask within)
{
    return (voxel_offsets){((words)slice & LOW_HALF) * slice_pitch + ((words)within & LOW_HALF),
                           ((words)slice >> 32) * slice_pitch + ((words)within >> 32)};
}

INLINE struct neighbours load_neighbours(const real *from, voxel_offsets at)
{
    const words even = gather_words(from, at.even), odd = gather_words(from, at.odd);
    return (struct neighbours){(vec)((even & LOW_HALF) | odd << 32), (vec)(even >> 32 | (odd & ~LOW_HALF))};
}

#endif
#endif

/* Unlike a + (b - a) * share, this keeps an infinity. */
INLINE vec weighted_mean(vec a, vec b, vec share)
{
    return a * (1 - share) + b * share;
}

INLINE vec sample_volume(const struct bordered_volume *volume, const vec position[3])
{
    /* Adding this rounds a number to a whole one, which is then the low bits of the sum. */
    const vec rounder = splat((real)1.5 / REAL_EPSILON);
    vec clearance = splat(1), share[3];
    mask index[3];
    UNROLL
    for (size_t axis = 0; axis < 3; axis++)
        clearance = smaller(clearance, smaller(position[axis], volume->ends[axis] - position[axis]));
    UNROLL
    for (size_t axis = 0; axis < 3; axis++) {
        const vec at = choose_if_less(splat(0), clearance, position[axis], splat(0)),
                  rounded = (at - (real)0.5) + rounder;
        index[axis] = bits_of(rounded) - bits_of(rounder);
        share[axis] = at - (rounded - rounder);
    }
    const voxel_offsets at =
        offsets_of(index[0], volume->slice_pitch, index[1] * (real_bits)volume->pitch + index[2]);
    vec rows[4];
    UNROLL
    for (size_t i = 0; i < 4; i++) {
        const struct neighbours pair =
            load_neighbours(volume->voxels + i / 2 * volume->slice_pitch + i % 2 * volume->pitch, at);
        rows[i] = weighted_mean(pair.left, pair.right, share[2]);
    }
    const vec value = weighted_mean(weighted_mean(rows[0], rows[1], share[1]),
                                    weighted_mean(rows[2], rows[3], share[1]), share[0]);
    return choose_if_less(splat(0), clearance, value, splat(0));
}
