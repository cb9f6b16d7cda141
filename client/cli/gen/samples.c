#include "client/cli/gen/samples.h"

#include <math.h>
#include <string.h>

#include "common/util.h"

/* For a finite value within a half's range. */
static uint16_t half_of(double value)
{
    enum { FRACTION_BITS = 10, LEAST_EXPONENT = -14, SIGN = 0x8000 };
    const int exponent = fabs(value) < ldexp(1, LEAST_EXPONENT) ? LEAST_EXPONENT : ilogb(value);
    /* The leading 1, and any carry from rounding, add to the exponent's field. */
    const long significand = lrint(ldexp(fabs(value), FRACTION_BITS - exponent));
    return (uint16_t)((signbit(value) ? SIGN : 0) + ((exponent - LEAST_EXPONENT) << FRACTION_BITS) +
                      significand);
}

static int64_t integer_of(double value)
{
    return (int64_t)(value + copysign(0.5, value));
}

void samples_store(void *samples, enum rp_type type, const double *values, size_t count)
{
#define STORE(sample_type, convert, value_count)        \
    for (size_t each = 0; each < (value_count); each++) \
    ((sample_type *)samples)[each] = (sample_type)convert(values[each])

    const size_t parts = rp_type_is_complex(type) ? 2 : 1;
    if (type == RP_F64 || type == RP_C128)
        memcpy(samples, values, count * parts * sizeof *values);
    else if (type == RP_F32 || type == RP_C64)
        STORE(float, +, count *parts);
    else if (type == RP_F16)
        STORE(uint16_t, half_of, count);
    else if (rp_type_size(type) == 1)
        STORE(uint8_t, integer_of, count);
    else if (rp_type_size(type) == 2)
        STORE(uint16_t, integer_of, count);
    else if (rp_type_size(type) == 4)
        STORE(uint32_t, integer_of, count);
    else
        STORE(uint64_t, integer_of, count);
#undef STORE
}

/* Box and Muller's two independent normal numbers. */
static void normal_pair(uint64_t bits, double pair[2])
{
    const float radius = sqrtf(-2 * logf(((float)(uint32_t)bits + 0.5F) * 0x1p-32F));
    const float angle = (float)(int32_t)(bits >> 32) * (float)(M_PI * 0x1p-31);
    pair[0] = (double)radius * cosf(angle);
    pair[1] = (double)radius * sinf(angle);
}

static void normal_noise(char *samples, enum rp_type type, uint64_t key, uint64_t first, size_t count)
{
    enum { BATCH = 1024 };
    const size_t parts = rp_type_is_complex(type) ? 2 : 1;
    for (size_t done = 0; done < count; done += BATCH) {
        const size_t batch = rp_min(BATCH, count - done);
        const uint64_t first_value = (first + done) * parts, skipped = first_value % 2;
        double values[2 * BATCH + 2];
        for (size_t pair = 0; 2 * pair < skipped + batch * parts; pair++)
            normal_pair(random_bits(key, first_value / 2 + pair), &values[2 * pair]);
        samples_store(samples + done * rp_type_size(type), type, values + skipped, batch);
    }
}

void samples_noise(void *samples, enum rp_type type, uint64_t seed, uint64_t first, size_t count)
{
    const struct rp_type_info *info = rp_type_info(type);
    const uint64_t key = random_bits(0, seed);
    if (info->kind == 'f' || info->kind == 'c') {
        normal_noise(samples, type, key, first, count);
        return;
    }
    uint8_t *bytes = samples;
    const uint64_t mask = type == RP_BOOL ? UINT64_C(0x0101010101010101) : UINT64_MAX;
    for (uint64_t at = first * info->size, end = at + count * info->size, size; at < end; at += size) {
        const uint64_t bits = (random_bits(key, at / 8) & mask) >> at % 8 * 8;
        size = rp_min(8 - at % 8, end - at);
        bytes = mempcpy(bytes, &bits, size);
    }
}
