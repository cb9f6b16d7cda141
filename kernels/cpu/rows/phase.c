/* phase, abs, power and unwrap. */
#include "kernels/cpu/tile/polar.h"
#include "kernels/cpu/tile/sum.h"
#include "kernels/cpu/tile/tile.h"

static void prepare_phase(struct rp_cpu_program *program, struct rp_stage *stage)
{
    if (stage->step->in.is_complex)
        program->prefetched += stage->step->in.length;
}

static void phase(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t length = stage->step->in.length;
    vec *x = tile->data;
    if (stage->step->in.is_complex) {
        const char *ahead = bytes_ahead(tile->ahead, length * sizeof(vec), tile->spare);
        for (size_t j = 0; j < length; j += BLOCK_COLUMNS)
            angles((const cvec *)x + j, tile->spare + j, block_end(j, length) - j, ahead + j * sizeof(vec));
        swap_buffers(tile);
    } else {
        for (size_t j = 0; j < length; j++)
            x[j] = choose(is_nan(x[j]), x[j], choose(x[j] < 0, splat(PI), splat(0)));
    }
}

static void absolute_value(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t length = stage->step->in.length;
    vec *x = tile->data;
    if (stage->step->in.is_complex) {
        for (size_t j = 0; j < length; j++)
            x[j] = magnitude(((cvec *)x)[j]);
    } else {
        for (size_t j = 0; j < length; j++)
            x[j] = absolute(x[j]);
    }
}

static void power(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t length = stage->step->in.length;
    vec *x = tile->data;
    if (stage->step->in.is_complex) {
        for (size_t j = 0; j < length; j++)
            x[j] = squared_magnitude(((cvec *)x)[j]);
    } else {
        for (size_t j = 0; j < length; j++)
            x[j] *= x[j];
    }
}

/* Counts whole turns, which is exact, where a running sum of corrections would drift. */
static void unwrap(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t length = stage->step->in.length;
    vec *x = tile->data, previous = x[0];
    struct sum turns = {.total = previous * 0}; /* NaN follows an infinite first sample too */
    for (size_t j = 1; j < length; end_block(&turns)) {
        for (const size_t end = block_end(j, length); j < end; j++) {
            const vec wrapped = x[j];
            turns.block += turns_between(previous, wrapped);
            const vec all = turns.total + turns.block;
            x[j] = less_turns(wrapped, all);
            previous = wrapped;
        }
    }
}

const struct rp_cpu_kernel KERNEL(phase) = {prepare_phase, phase};
const struct rp_cpu_kernel KERNEL(abs) = {.run = absolute_value};
const struct rp_cpu_kernel KERNEL(power) = {.run = power};
const struct rp_cpu_kernel KERNEL(unwrap) = {.run = unwrap};
