/* A stored value of any type, as a double. */
#pragma once

#include <math.h>

#include "common/array.h"

static inline double rp_half_value(uint16_t half)
{
    const int exponent = half >> 10 & 0x1f, fraction = half & 0x3ff;
    const double size = exponent == 0x1f ? (fraction ? NAN : INFINITY)
                        : exponent       ? ldexp(0x400 + fraction, exponent - 25)
                                         : ldexp(fraction, -24);
    return half >> 15 ? -size : size;
}

/* A complex sample is two values. `values` is aligned for the type. */
static inline double rp_value_at(const void *values, enum rp_type type, uint64_t index)
{
    switch (type) {
    case RP_BOOL:
        return ((const uint8_t *)values)[index] != 0;
    case RP_I8:
        return ((const int8_t *)values)[index];
    case RP_U8:
        return ((const uint8_t *)values)[index];
    case RP_I16:
        return ((const int16_t *)values)[index];
    case RP_U16:
        return ((const uint16_t *)values)[index];
    case RP_I32:
        return ((const int32_t *)values)[index];
    case RP_U32:
        return ((const uint32_t *)values)[index];
    case RP_I64:
        return (double)((const int64_t *)values)[index];
    case RP_U64:
        return (double)((const uint64_t *)values)[index];
    case RP_F16:
        return rp_half_value(((const uint16_t *)values)[index]);
    case RP_F32:
    case RP_C64:
        return ((const float *)values)[index];
    default:
        return ((const double *)values)[index];
    }
}
