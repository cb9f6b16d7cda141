/* The operations that leave one value of a row, and peak. */
#include "kernels/cpu/tile/operand.h"
#include "kernels/cpu/tile/parabola.h"
#include "kernels/cpu/tile/sum.h"

static vec sum_of(const vec *x, size_t pitch, size_t length)
{
    return SUM_OVER(j, length, x[j * pitch]);
}

static void sum(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t parts = parts_of(&stage->step->in);
    for (size_t part = 0; part < parts; part++)
        tile->data[part] = sum_of(tile->data + part, parts, stage->step->in.length);
}

static void mean(const struct rp_stage *stage, struct rp_tile *tile)
{
    sum(stage, tile);
    for (size_t part = 0; part < parts_of(&stage->step->in); part++)
        tile->data[part] /= (real)stage->step->in.length;
}

/* Scales by the largest deviation, so that the squares neither overflow nor vanish. */
static void deviation(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t length = stage->step->in.length;
    vec *x = tile->data, size = splat(REAL_MIN);
    const vec rough = sum_of(x, 1, length) / (real)length;
    for (size_t j = 0; j < length; j++) {
        x[j] -= rough;
        size = larger(size, absolute(x[j]));
    }
    const vec rest = sum_of(x, 1, length) / (real)length, scale = 1 / size;
    x[0] = square_root(SUM_OVER(j, length, squared((x[j] - rest) * scale)) / (real)length) * size;
}

/* NaN if any column is. */
INLINE vec extreme(const vec *x, size_t length, vec (*better)(vec, vec))
{
    vec best = x[0];
    mask spoiled = is_nan(best);
    for (size_t j = 1; j < length; j++) {
        best = better(best, x[j]);
        spoiled |= is_nan(x[j]);
    }
    return choose(spoiled, splat(NAN), best);
}

static void minimum(const struct rp_stage *stage, struct rp_tile *tile)
{
    tile->data[0] = extreme(tile->data, stage->step->in.length, smaller);
}

static void maximum(const struct rp_stage *stage, struct rp_tile *tile)
{
    tile->data[0] = extreme(tile->data, stage->step->in.length, larger);
}

static void peak(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_form *in = &stage->step->in;
    vec *x = tile->data, value = extreme(x, in->length, larger), position = value, first = splat(0);
    for (size_t j = in->length; j-- > 0;)
        first = choose(x[j] == value, from_bits((mask){0} + (real_bits)j), first);
    const mask columns = bits_of(first);
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t j = (size_t)LANE(columns, lane);
        double column = (double)j;
        real top = LANE(value, lane);
        if (stage->step->refines && j > 0 && j + 1 < in->length)
            refine_peak(top - LANE(x[j - 1], lane), top - LANE(x[j + 1], lane), &column, &top);
        LANE(position, lane) = isnan(top) ? top : (real)(in->start + in->step * column);
        LANE(value, lane) = top;
    }
    x[RP_PEAK_POSITION] = position;
    x[RP_PEAK_VALUE] = value;
}

static vec sum_of_products(struct rp_columns a, size_t a_part, struct rp_columns b, size_t b_part,
                           size_t length)
{
    a.values += a_part;
    b.values += b_part;
    return SUM_OVER(j, length, real_at(a, j) * real_at(b, j));
}

static void dot(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const struct rp_columns row = {tile->data, parts_of(&step->in)};
    const struct rp_columns operand = rp_operand_columns(tile, &step->operand, tile->spare);
    vec by_power_of_i[3] = {0};
    for (size_t a = 0; a <= step->in.is_complex; a++)
        for (size_t b = 0; b <= step->operand.is_complex; b++)
            by_power_of_i[a + b] += sum_of_products(row, a, operand, b, step->in.length);
    tile->data[0] = by_power_of_i[0] - by_power_of_i[2];
    if (step->out.is_complex)
        tile->data[1] = by_power_of_i[1];
}

const struct rp_cpu_kernel KERNEL(sum) = {.run = sum};
const struct rp_cpu_kernel KERNEL(mean) = {.run = mean};
const struct rp_cpu_kernel KERNEL(std) = {.run = deviation};
const struct rp_cpu_kernel KERNEL(min) = {.run = minimum};
const struct rp_cpu_kernel KERNEL(max) = {.run = maximum};
const struct rp_cpu_kernel KERNEL(peak) = {.run = peak};
const struct rp_cpu_kernel KERNEL(dot) = {.run = dot};
