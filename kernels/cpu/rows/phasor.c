#include "kernels/cpu/tile/tile.h"
#include "kernels/cpu/tile/vector_math.h"

/* Backwards, since each result takes the room of two samples. */
static void phasor(const struct rp_stage *stage, struct rp_tile *tile)
{
    for (size_t j = stage->step->in.length; j-- > 0;) {
        const vec angle = tile->data[j];
        ((cvec *)tile->data)[j] = (cvec){vector_cos(angle), vector_sin(angle)};
    }
}

const struct rp_cpu_kernel KERNEL(phasor) = {.run = phasor};
