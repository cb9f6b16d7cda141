#include "daemon/engine/convert.h"

#include <math.h>

static double from_half(uint16_t half)
{
    const int exponent = half >> 10 & 0x1f, fraction = half & 0x3ff;
    const double size = exponent == 0x1f ? (fraction ? NAN : INFINITY)
                        : exponent       ? ldexp(0x400 + fraction, exponent - 25)
                                         : ldexp(fraction, -24);
    return half >> 15 ? -size : size;
}

/* A complex sample is two values. */
static double value_at(const void *values, enum rp_type type, uint64_t index)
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
        return from_half(((const uint16_t *)values)[index]);
    case RP_F32:
    case RP_C64:
        return ((const float *)values)[index];
    default:
        return ((const double *)values)[index];
    }
}

void rp_convert(void *to, bool is_double, const void *from, enum rp_type type, uint64_t rows,
                uint64_t columns)
{
    const unsigned parts = rp_type_is_complex(type) ? 2 : 1;
    for (uint64_t row = 0, next = 0; row < rows; row++) {
        for (uint64_t column = 0; column < columns; column++) {
            for (unsigned part = 0; part < parts; part++, next++) {
                const double value = value_at(from, type, (column * rows + row) * parts + part);
                if (is_double)
                    ((double *)to)[next] = value;
                else
                    ((float *)to)[next] = (float)value;
            }
        }
    }
}
