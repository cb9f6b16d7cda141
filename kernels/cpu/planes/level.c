/* level, as kernels/chain/planes/level.h describes it. The loops along a row are built for three orders, so
 * that every sum has a register, and drop the terms that are not wanted. */
#include "kernels/chain/planes/level.h"

#include "kernels/cpu/planes/planes.h"
#include "kernels/cpu/tile/wide.h"

#define BY_ORDER(order, function, ...)         \
    ((order) <= 1   ? function(1, __VA_ARGS__) \
     : (order) <= 3 ? function(3, __VA_ARGS__) \
                    : function(RP_MAX_LEVEL_ORDER, __VA_ARGS__))

enum level_phase { SURVEY_ROWS, END_SURVEY, SUM_ROWS, SOLVE_MOMENTS, SUBTRACT_ROWS, LEVEL_PHASES };

static enum level_phase level_phase_of(const struct rp_step *step, unsigned phase)
{
    return phase + (step->detrend_order > RP_SURVEY_ORDER ? SURVEY_ROWS : SUM_ROWS);
}

static uint64_t level_parts(const struct rp_step *step, unsigned number)
{
    const enum level_phase phase = level_phase_of(step, number);
    return phase == LEVEL_PHASES                           ? 0
           : phase == END_SURVEY || phase == SOLVE_MOMENTS ? 1
                                                           : band_count(&step->in);
}

static uint64_t level_work_bytes(const struct rp_step *step)
{
    return rp_level_sweep_of(&step->in, step->detrend_order).end * sizeof(double);
}

/* Of the columns in one of the wides of the vector at j. */
INLINE wide positions_at(struct rp_level_axis axis, size_t j, size_t at)
{
    const vec lanes = lane_numbers();
    return (axis.start + axis.step * (double)j) + axis.step * load_wide(&lanes, at);
}

/* Adds value T[a](x) to sums[a]. */
INLINE void add_moments(wide *sums, int count, wide value, wide x)
{
    wide earlier = value * x; /* T[-1] is T[1] */
    UNROLL
    for (int a = 0; a < count; a++) {
        const wide next = (x + x) * value - earlier;
        sums[a] += value;
        earlier = value;
        value = next;
    }
}

static double sum_of_wide(wide values)
{
    double lanes[WIDE_LANES], sum = 0;
    memcpy(lanes, &values, sizeof lanes);
    for (size_t lane = 0; lane < WIDE_LANES; lane++)
        sum += lanes[lane];
    return sum;
}

/* `weights` may be NULL. */
INLINE void sum_row(int most, int order, const real *row, const real *weights, size_t width,
                    struct rp_level_axis across, double *moments)
{
    wide of_weights[RP_WEIGHT_MOMENTS(RP_MAX_LEVEL_ORDER)] = {0}, of_samples[RP_MAX_LEVEL_ORDER + 1] = {0};
    EACH_VECTOR(j, 0, width)
    {
        const vec given = load_some(row + j, width - j);
        const vec weight = weights ? load_some(weights + j, width - j)
                                   : choose(lane_numbers() < (real)(width - j), splat(1), splat(0));
        const mask counts = is_finite(given) & (weight > 0);
        const vec f = choose(counts, given, splat(0)), w = choose(counts, weight, splat(0));
        UNROLL
        for (size_t at = 0; at < WIDES_PER_COLUMN; at++) {
            const wide x = positions_at(across, j, at);
            add_moments(of_weights, RP_WEIGHT_MOMENTS(most), load_wide(&w, at), x);
            add_moments(of_samples, most + 1, load_wide(&w, at) * load_wide(&f, at), x);
        }
    }
    UNROLL
    for (int a = 0; a < RP_WEIGHT_MOMENTS(most); a++) {
        if (a < RP_WEIGHT_MOMENTS(order))
            moments[a] = sum_of_wide(of_weights[a]);
        if (a <= most && a <= order)
            moments[RP_WEIGHT_MOMENTS(order) + a] = sum_of_wide(of_samples[a]);
    }
}

/* A row's weights wait where its result will be. */
static void sum_band(const struct rp_plane_part *part, const struct rp_level_sweep *level)
{
    const struct rp_step *step = part->stage->step;
    const size_t width = step->in.length, each = (size_t)RP_ROW_MOMENTS(level->order);
    double *work = part->work;
    const struct band band = band_of(part);
    for (size_t i = band.first; i < band.end; i++) {
        real *weights = step->weights.source ? (real *)part->out + band.first * width : NULL;
        if (weights)
            rp_plane_operand_row(part, &step->weights, i, weights);
        BY_ORDER(level->order, sum_row, level->order, (const real *)part->in + i * width, weights, width,
                 rp_level_axes_of(level, work).across, work + level->rows + i * each);
        rp_checkpoint((double)(width * each) / 10);
    }
}

static void sum_down(const struct rp_level_sweep *level, size_t height, double *work)
{
    const size_t each = (size_t)RP_ROW_MOMENTS(level->order), count = (size_t)RP_WEIGHT_MOMENTS(level->order);
    const struct rp_level_axis down = rp_level_axes_of(level, work).down;
    double *moments = memset(work + level->moments, 0, count * each * sizeof(double));
    for (size_t i = 0; i < height; i++) {
        const double y = down.start + down.step * (double)i, *row = work + level->rows + i * each;
        double value = 1, earlier = y;
        for (size_t b = 0; b < count; b++) {
            for (size_t a = 0; a < each; a++)
                moments[b * each + a] += value * row[a];
            const double next = 2 * y * value - earlier;
            earlier = value;
            value = next;
        }
        rp_checkpoint((double)(count * each));
    }
}

INLINE void subtract_row(int most, const struct rp_level_sweep *level, const double *work, size_t i,
                         const real *row, size_t width, real *out)
{
    const struct rp_level_axes axes = rp_level_axes_of(level, work);
    double coefficients[RP_MAX_LEVEL_ORDER + 1];
    for (int a = 0; a <= most; a++)
        coefficients[a] =
            rp_level_row_coefficient(level, work, a, axes.down.start + axes.down.step * (double)i);
    EACH_VECTOR(j, 0, width)
    {
        vec f = load_some(row + j, width - j);
        UNROLL
        for (size_t at = 0; at < WIDES_PER_COLUMN; at++) {
            const wide x = positions_at(axes.across, j, at);
            wide sum = coefficients[most] - (wide){0}, later = {0};
            UNROLL
            for (int a = most - 1; a >= 0; a--) {
                const wide next = (a ? x + x : x) * sum + (coefficients[a] - later);
                later = sum;
                sum = next;
            }
            store_wide(&f, at, load_wide(&f, at) - sum);
        }
        store_some(out + j, f, width - j);
    }
}

static void subtract_band(const struct rp_plane_part *part, const struct rp_level_sweep *level)
{
    const size_t width = part->stage->step->in.length;
    const struct band band = band_of(part);
    for (size_t i = band.first; i < band.end; i++) {
        BY_ORDER(level->order, subtract_row, level, part->work, i, (const real *)part->in + i * width, width,
                 (real *)part->out + i * width);
        rp_checkpoint((double)width);
    }
}

static void level_part(const struct rp_plane_part *part)
{
    const struct rp_step *step = part->stage->step;
    const enum level_phase phase = level_phase_of(step, part->phase);
    const struct rp_level_sweep level =
        rp_level_sweep_of(&step->in, phase < SUM_ROWS ? RP_SURVEY_ORDER : step->detrend_order);
    if (phase == SURVEY_ROWS || phase == SUM_ROWS) {
        sum_band(part, &level);
    } else if (phase == SUBTRACT_ROWS) {
        subtract_band(part, &level);
    } else {
        sum_down(&level, step->in.height, part->work);
        (phase == END_SURVEY ? rp_level_end_survey : rp_level_solve)(&level, part->work);
    }
}

const struct rp_cpu_kernel KERNEL(level) = {
    .work_bytes = level_work_bytes, .parts = level_parts, .run_part = level_part};
