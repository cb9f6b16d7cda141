#include "kernels/cpu/tile/operand.h"

#include "kernels/cpu/tile/load.h"

struct rp_columns rp_operand_columns(const struct rp_tile *tile, const struct rp_use *use, vec *to)
{
    const size_t parts = use->is_complex ? 2 : 1, length = use->source == RP_NUMBER ? 1 : use->length;
    if (use->source == RP_STREAMED) {
        rp_load_streamed(tile, use, to);
    } else if (tile->is_flat && length > 1) {
        for (size_t row = 0; row < LANES; row++)
            memcpy(lanes_of(to) + row * length, shared_values(tile, use), length * sizeof(real));
    } else {
        const real number[] = {(real)use->re, (real)use->im};
        const real *values = use->source == RP_NUMBER ? number : shared_values(tile, use);
        for (size_t each = 0; each < length * parts; each++)
            to[each] = splat(values[each]);
    }
    return (struct rp_columns){to, length > 1 ? parts : 0};
}
