/* resample. Weights are worked out for a vector of positions at a time: one position of each row, or, where
 * all rows share them, neighbouring ones. */
#include "kernels/cpu/tile/load.h"
#include "kernels/cpu/tile/operand.h"
#include "kernels/cpu/tile/vector_math.h"

/* Floats or doubles. */
struct positions {
    const void *values;
    bool are_doubles;
};

/* For each lane, the samples around one position. */
struct taps {
    int64_t first[LANES]; /* a column, which may lie beyond the row */
    vec weights[2 * RP_LANCZOS];
};

INLINE vec sinc(vec x)
{
    const vec angle = x * PI;
    return choose(angle < (real)1e-8, splat(1), vector_sin(angle) / angle);
}

INLINE vec weight_at(enum rp_interpolation method, vec distance)
{
    if (method == RP_LINEAR)
        return 1 - distance;
    if (method == RP_LANCZOS)
        return sinc(distance) * sinc(distance / RP_LANCZOS);
    return choose(distance < 1, ((real)1.5 * distance - (real)2.5) * squared(distance) + 1,
                  (real)0.5 * (1 - distance) * squared(distance - 2));
}

/* Of `count` positions from `from` on. Lanes past them repeat the last. */
INLINE struct taps taps_at(const struct rp_form *in, enum rp_interpolation method, struct positions positions,
                           size_t from, size_t count)
{
    const int reach = (int)method;
    const double last = (double)(in->length - 1);
    struct taps taps;
    vec fraction = splat(0), total = splat(0);
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t i = from + rp_min(lane, count - 1);
        const double position = positions.are_doubles ? ((const double *)positions.values)[i]
                                                      : ((const float *)positions.values)[i];
        const double column = (position - in->start) / in->step;
        const double held = column < 0 ? 0 : column > last ? last : column;
        const int64_t whole = isnan(held) ? 0 : (int64_t)held;
        taps.first[lane] = whole + 1 - reach;
        lanes_of(&fraction)[lane] = (real)(held - (double)whole);
    }
    for (int t = 0; t < 2 * reach; t++)
        total += taps.weights[t] = weight_at(method, absolute(fraction - (real)(t + 1 - reach)));
    for (int t = 0; method == RP_LANCZOS && t < 2 * reach; t++) /* the others add up to 1 already */
        taps.weights[t] /= total;
    return taps;
}

INLINE size_t held_column(const struct rp_form *in, int64_t column)
{
    return column < 0 ? 0 : rp_min((uint64_t)column, in->length - 1);
}

INLINE void resample_shared(const struct rp_step *step, enum rp_interpolation method, struct rp_tile *tile)
{
    const struct rp_form in = step->in;
    const size_t parts = parts_of(&in), length = step->out.length;
    const void *values = shared_values(tile, &step->operand);
    const struct positions positions = {step->operand.in_double ? rp_shared_doubles(values, length) : values,
                                        step->operand.in_double || RP_DOUBLE_PRECISION};
    const vec *x = tile->data;
    vec *out = tile->spare;
    for (size_t j = 0; j < length; j += LANES) {
        const size_t count = rp_min(LANES, length - j);
        struct taps taps = taps_at(&in, method, positions, j, count);
        for (size_t i = 0; i < count; i++) {
            for (size_t part = 0; part < parts; part++) {
                vec sum = splat(0);
                UNROLL
                for (int t = 0; t < 2 * (int)method; t++)
                    sum +=
                        x[held_column(&in, taps.first[i] + t) * parts + part] * lanes_of(&taps.weights[t])[i];
                *out++ = sum;
            }
        }
    }
}

/* They lie in the spare buffer, after the output. */
static struct positions load_positions(const struct rp_step *step, const struct rp_tile *tile)
{
    vec *to = tile->spare + rp_form_values(&step->out);
    to += (uintptr_t)to % sizeof(double) != 0;
    if (step->operand.in_double)
        rp_load_streamed_doubles(tile, &step->operand, step->out.length, to);
    else
        rp_load_streamed(tile, &step->operand, to);
    return (struct positions){to, step->operand.in_double || RP_DOUBLE_PRECISION};
}

static void resample_streamed(const struct rp_step *step, struct rp_tile *tile)
{
    const struct rp_form in = step->in;
    const size_t parts = parts_of(&in);
    const struct positions positions = load_positions(step, tile);
    for (size_t j = 0; j < step->out.length; j++) {
        struct taps taps = taps_at(&in, step->interpolation, positions, j * LANES, LANES);
        for (size_t part = 0; part < parts; part++) {
            for (size_t lane = 0; lane < LANES; lane++) {
                real sum = 0;
                for (int t = 0; t < 2 * (int)step->interpolation; t++)
                    sum +=
                        lanes_of(&tile->data[held_column(&in, taps.first[lane] + t) * parts + part])[lane] *
                        lanes_of(&taps.weights[t])[lane];
                lanes_of(&tile->spare[j * parts + part])[lane] = sum;
            }
        }
    }
}

static void prepare_resample(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_form *out = &stage->step->out;
    if (stage->step->operand.source == RP_STREAMED)
        program->room = rp_max(program->room, rp_form_values(out) + BY_PRECISION(2, 1) * out->length + 1);
}

static void resample(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    if (step->operand.source == RP_STREAMED)
        resample_streamed(step, tile);
    else if (step->interpolation == RP_LINEAR)
        resample_shared(step, RP_LINEAR, tile);
    else if (step->interpolation == RP_CUBIC)
        resample_shared(step, RP_CUBIC, tile);
    else
        resample_shared(step, RP_LANCZOS, tile);
    swap_buffers(tile);
}

const struct rp_cpu_kernel KERNEL(resample) = {prepare_resample, resample};
