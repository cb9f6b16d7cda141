/* phasefit. Angles here are in turns, whose whole part can be dropped exactly. */
#include "kernels/cpu/tile/polar.h"
#include "kernels/cpu/tile/sum.h"
#include "kernels/cpu/tile/tile.h"

/* The bins that the fit looks at, moved to the front of the tile. Columns count from the first of them. */
struct bins {
    cvec *z;
    vec *magnitudes; /* with room for as many phases after them */
    size_t count;
    real reach;            /* bins further than this from the strongest are not used */
    vec first;             /* its number in the whole row */
    vec strongest, anchor; /* columns */
    vec used;              /* how many are */
    vec amplitude, frequency;
};

/* What is fitted. It takes the place of a bin. */
struct phase_point {
    vec weight, level;
};

struct phase_line {
    vec x, y; /* the weighted mean of the points, x counted from the strongest bin */
    vec slope, spread, rms;
};

INLINE real column_at(size_t j)
{
    return (real)(int64_t)j;
}

INLINE vec fraction(vec turns)
{
    return turns - nearest(turns);
}

/* Fills the magnitudes and the amplitude, and returns the strongest bin's number as an integer. */
static mask measure(struct bins *bins)
{
    vec largest = splat(0), any_nan = splat(0), strongest = splat(0);
    for (size_t j = 0; j < bins->count; j++) {
        const vec size = bins->magnitudes[j] = magnitude(bins->z[j]);
        strongest = choose(size > largest, from_bits((mask){0} + (real_bits)j), strongest);
        largest = larger(size, largest);
        any_nan += smaller(splat(0), size);
    }
    bins->amplitude = largest + any_nan;
    return bits_of(strongest);
}

/* With `around`, each row wants other bins. Moving them into line makes the rest of the work as short as they
 * are. */
static void select_bins(struct bins *bins, const struct rp_step *step, mask strongest)
{
    const size_t length = bins->count, around = step->phasefit.around, reach = around ? around : length;
    bins->count = rp_min(2 * reach + 1, length);
    bins->reach = column_at(reach);
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t peak = (size_t)((const real_bits *)&strongest)[lane],
                     anchor = around ? peak : length / 2;
        const size_t low = peak - rp_min(peak, reach), high = rp_min(peak + reach + 1, length);
        const size_t first = rp_min(low, length - bins->count);
        lanes_of(&bins->first)[lane] = column_at(first);
        lanes_of(&bins->strongest)[lane] = column_at(peak - first);
        lanes_of(&bins->anchor)[lane] = column_at(anchor - first);
        lanes_of(&bins->used)[lane] = column_at(high - low);
        lanes_of(&bins->frequency)[lane] = (real)(step->in.start + step->in.step * (double)anchor);
        for (size_t j = 0; first && j < bins->count; j++) {
            lanes_of(&bins->z[j].re)[lane] = lanes_of(&bins->z[first + j].re)[lane];
            lanes_of(&bins->z[j].im)[lane] = lanes_of(&bins->z[first + j].im)[lane];
            lanes_of(&bins->magnitudes[j])[lane] = lanes_of(&bins->magnitudes[first + j])[lane];
        }
    }
}

INLINE mask is_used(const struct bins *bins, size_t j)
{
    return absolute(column_at(j) - bins->strongest) <= bins->reach;
}

/* Brings the strongest bin to 1, so that no product overflows. */
INLINE vec scale_of(const struct bins *bins)
{
    return 1 / larger(splat(REAL_MIN), bins->amplitude);
}

/* The mean step from bin to bin, rounded so that sums of it within one turn are exact. */
static vec mean_step(const struct bins *bins)
{
    const vec scale = scale_of(bins);
    struct sum re = {0}, im = {0};
    cvec previous = {0};
    for (size_t j = 0; j < bins->count; end_block(&re), end_block(&im)) {
        for (const size_t end = block_end(j, bins->count); j < end; j++) {
            const cvec z = scaled(bins->z[j], choose(is_used(bins, j), scale, splat(0)));
            re.block += z.re * previous.re + z.im * previous.im;
            im.block += z.im * previous.re - z.re * previous.im;
            previous = z;
        }
    }
    const real grain = REAL_EPSILON / 2;
    return nearest(angle((cvec){re.total, im.total}) * (TURNS_PER_RADIAN / grain)) * grain;
}

/* Turns the bins into points: their phase less a ramp of the mean step, unwrapped. Gives the ramp at the
 * anchor, and how many points have a phase. */
static void level_bins(const struct bins *bins, enum rp_weights weights, vec step, vec *anchor_ramp,
                       vec *alive)
{
    const size_t count = bins->count;
    struct phase_point *points = (struct phase_point *)bins->z;
    vec *phases = bins->magnitudes + count;
    angles(bins->z, phases, count, (const char *)phases);

    const vec scale = scale_of(bins);
    vec ramp = fraction(step * bins->first), at_anchor = ramp, previous = splat(0), live_count = splat(0);
    for (size_t j = 0; j < count; j++) {
        const vec size = bins->magnitudes[j], relative = size * scale;
        const mask used = is_used(bins, j), live = used & (size > 0);
        const vec wrapped = choose(live, phases[j] * TURNS_PER_RADIAN - ramp, splat(0));
        const vec weight = weights == RP_WEIGHTS_POWER       ? relative * relative
                           : weights == RP_WEIGHTS_MAGNITUDE ? relative
                                                             : splat(1);
        previous = wrapped - nearest(wrapped - previous);
        points[j] = (struct phase_point){choose(used, weight, splat(0)), previous};
        live_count += choose(live, splat(1), splat(0));
        at_anchor = choose(bins->anchor == column_at(j), ramp, at_anchor);
        ramp = fraction(ramp + step);
    }
    *anchor_ramp = at_anchor;
    *alive = live_count;
}

/* Counting x from the strongest bin keeps its digits where the weight is. */
static struct phase_line fit_points(const struct phase_point *points, size_t count, vec origin)
{
    struct sum w = {0}, wx = {0}, wy = {0};
    for (size_t j = 0; j < count; end_block(&w), end_block(&wx), end_block(&wy)) {
        for (const size_t end = block_end(j, count); j < end; j++) {
            w.block += points[j].weight;
            wx.block += points[j].weight * (column_at(j) - origin);
            wy.block += points[j].weight * points[j].level;
        }
    }
    struct phase_line line = {.x = wx.total / w.total, .y = wy.total / w.total};

    struct sum xx = {0}, xy = {0};
    for (size_t j = 0; j < count; end_block(&xx), end_block(&xy)) {
        for (const size_t end = block_end(j, count); j < end; j++) {
            const vec x = (column_at(j) - origin) - line.x, weighted = points[j].weight * x;
            xx.block += weighted * x;
            xy.block += weighted * (points[j].level - line.y);
        }
    }
    line.slope = xy.total / xx.total;
    line.spread = xx.total / w.total;

    struct sum squares = {0};
    for (size_t j = 0; j < count; end_block(&squares)) {
        for (const size_t end = block_end(j, count); j < end; j++) {
            const vec residual = (points[j].level - line.y) - line.slope * ((column_at(j) - origin) - line.x);
            squares.block += points[j].weight * residual * residual;
        }
    }
    line.rms = square_root(squares.total / w.total);
    return line;
}

static vec delay_of(vec slope, real period, bool centered)
{
    const vec delay = fraction(0 - slope) * period, lowest = splat(centered ? -period / 2 : 0);
    const vec raised = choose(delay < lowest, delay + period, delay);
    /* A delay a hair below the range has been rounded up to its open end. */
    return choose(raised >= lowest + period, lowest, raised);
}

static void phasefit(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    struct bins bins = {.z = (cvec *)tile->data, .magnitudes = tile->spare, .count = step->in.length};
    select_bins(&bins, step, measure(&bins));
    const vec rough_slope = mean_step(&bins);
    vec anchor_ramp, alive;
    level_bins(&bins, step->phasefit.weights, rough_slope, &anchor_ramp, &alive);
    const struct phase_line line = fit_points((const struct phase_point *)bins.z, bins.count, bins.strongest);

    const real period = (real)(1 / step->in.step);
    const vec dead = choose(is_finite(bins.amplitude) & (alive >= 2), splat(0), splat(NAN));
    const vec freedom = choose(bins.used > 2, bins.used - 2, splat(NAN));
    const vec turns = fraction(anchor_ramp + line.y + line.slope * ((bins.anchor - bins.strongest) - line.x));
    vec *out = tile->data;
    const real direction = period < 0 ? -1 : 1;
    out[RP_PHASEFIT_DELAY] =
        direction * delay_of(line.slope + rough_slope, direction * period, step->phasefit.centered) + dead;
    out[RP_PHASEFIT_ERROR] = line.rms / square_root(line.spread * freedom) * period + dead;
    out[RP_PHASEFIT_PHASE] = choose(turns == (real)-0.5, splat(PI), turns * TAU) + dead;
    out[RP_PHASEFIT_FREQ] = bins.frequency + dead;
    out[RP_PHASEFIT_AMPLITUDE] = bins.amplitude;
    out[RP_PHASEFIT_RMS] = line.rms * TAU + dead;
}

const struct rp_cpu_kernel KERNEL(phasefit) = {.run = phasefit};
