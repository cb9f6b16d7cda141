#include "kernels/cpu/tile/gaps.h"
#include "kernels/cpu/tile/operand.h"
#include "kernels/cpu/tile/vector_math.h"

/* The spare buffer holds both the flat and the dark. */
static void prepare_absorb(struct rp_cpu_program *program, struct rp_stage *stage)
{
    program->room = rp_max(program->room, 2 * stage->step->in.length);
}

static void absorb(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const size_t length = step->in.length;
    const struct rp_columns flats = rp_operand_columns(tile, &step->operand, tile->spare),
                            darks = rp_operand_columns(tile, &step->weights, tile->spare + length);
    vec *x = tile->data;
    mask has_gaps = {0};
    for (size_t j = 0; j < length; j++) {
        const vec dark = real_at(darks, j), open = real_at(flats, j) - dark, ratio = open / (x[j] - dark);
        const mask is_good = (open > 0) & (ratio > 0) & is_finite(ratio);
        /* The logarithm leaves its vector code for any lane that is out of range. */
        x[j] = choose(is_good, vector_log(choose(is_good, ratio, splat(1))), splat(NAN));
        has_gaps |= is_nan(x[j]);
    }
    if (!any(has_gaps))
        return;
    for (size_t row = 0; row < LANES; row++) {
        if (tile->is_flat)
            fill_gaps(lanes_of(x) + row * length, length, 1);
        else if (LANE(has_gaps, row))
            fill_gaps(lanes_of(x) + row, length, LANES);
    }
}

const struct rp_cpu_kernel KERNEL(absorb) = {prepare_absorb, absorb};
