/* Made-up samples. Each depends on the seed and its own index alone, however the array is cut into pieces. */
#pragma once

#include "common/array.h"

/* SplitMix64's output at `index`. Put a seed through it once, so that neighbouring seeds share nothing. */
static inline uint64_t random_bits(uint64_t key, uint64_t index)
{
    uint64_t bits = key + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

/* Rounds values to the type, whose range they must lie in. A complex sample takes two. */
void samples_store(void *samples, enum rp_type type, const double *values, size_t count);

/* Samples [first, first + count) of noise: integers are uniform over their range, and real numbers, like each
 * part of complex ones, are standard normal. */
void samples_noise(void *samples, enum rp_type type, uint64_t seed, uint64_t first, size_t count);
