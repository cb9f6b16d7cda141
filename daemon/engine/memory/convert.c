#include "daemon/engine/memory/convert.h"

#include <string.h>

#include "common/value.h"

void rp_convert(void *to, bool is_double, const void *from, enum rp_type type, uint64_t rows,
                uint64_t columns)
{
    const unsigned parts = rp_type_is_complex(type) ? 2 : 1;
    if (type == rp_working_type(parts == 2, is_double) && (rows == 1 || columns == 1)) {
        memcpy(to, from, rows * columns * rp_type_size(type));
        return;
    }
    for (uint64_t row = 0, next = 0; row < rows; row++) {
        for (uint64_t column = 0; column < columns; column++) {
            for (unsigned part = 0; part < parts; part++, next++) {
                const double value = rp_value_at(from, type, (column * rows + row) * parts + part);
                if (is_double)
                    ((double *)to)[next] = value;
                else
                    ((float *)to)[next] = (float)value;
            }
        }
    }
}
