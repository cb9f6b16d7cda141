#include "kernels/cpu/tile/tile.h"

static void prepare_window(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const size_t length = stage->step->in.length;
    real *weights = rp_cpu_program_keep(program, length * sizeof *weights);
    if (!weights)
        return;
    for (size_t j = 0; j < length; j++)
        weights[j] = (real)rp_window_at(&stage->step->window, length, j);
    stage->tables = weights;
}

static void window(const struct rp_stage *stage, struct rp_tile *tile)
{
    const real *weights = stage->tables;
    const size_t length = stage->step->in.length;
    if (stage->step->in.is_complex) {
        cvec *z = (cvec *)tile->data;
        for (size_t j = 0; j < length; j++)
            z[j] = scaled(z[j], splat(weights[j]));
    } else {
        vec *x = tile->data;
        for (size_t j = 0; j < length; j++)
            x[j] *= weights[j];
    }
}

const struct rp_cpu_kernel KERNEL(window) = {prepare_window, window};
