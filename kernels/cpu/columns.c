/* The operations that choose columns. */
#include "kernels/cpu/tile.h"

static void slice(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_slice kept = stage->step->slice;
    if (stage->step->in.is_complex) {
        cvec *z = (cvec *)tile->data;
        for (size_t j = 0; j < kept.count; j++)
            z[j] = z[kept.first + j * kept.stride];
    } else {
        vec *x = tile->data;
        for (size_t j = 0; j < kept.count; j++)
            x[j] = x[kept.first + j * kept.stride];
    }
}

static void pick(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const size_t parts = parts_of(&step->in);
    for (size_t j = 0; j < step->out.length; j++)
        for (size_t part = 0; part < parts; part++)
            tile->spare[j * parts + part] = tile->data[step->pick.columns[j] * parts + part];
    swap_buffers(tile);
}

const struct rp_operation OPERATION(slice) = {.run = slice};
const struct rp_operation OPERATION(pick) = {.run = pick};
