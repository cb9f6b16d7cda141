/* unwrap2, as kernels/chain/planes/unwrap2.h describes it. Most planes need only the first two phases. A sum
 * over the plane is left as one term for each band, and every part of a later phase adds those up
 * for itself. */
#include "kernels/chain/planes/unwrap2.h"

#include <stdatomic.h>

#include "kernels/cpu/planes/poisson.h"
#include "kernels/cpu/tile/polar.h"
#include "kernels/cpu/tile/shuffle.h"
#include "kernels/cpu/tile/vector_math.h"

/* The phases of one iteration, after Poisson's. */
enum { MEASURE_RESIDUAL = POISSON_PHASES, CHOOSE_DIRECTION, MEASURE_DIRECTION, DESCEND, ITERATION_PHASES };

enum {
    INTEGRATE_DOWN,
    INTEGRATE_ACROSS,
    BEGIN_FIT,
    FIRST_ITERATION,
    ALIGN_SURFACE = FIRST_ITERATION + RP_UNWRAP2_MOST_ITERATIONS * ITERATION_PHASES,
    ROUND_TO_SURFACE,
    UNWRAP2_PHASES,
};

struct band_sums {
    double energy[2];      /* the residual times the correction, in even and in odd iterations */
    double curvature;      /* the direction times its Laplacian */
    double cosines, sines; /* of the gaps between the samples and the surface */
    real first_gap;        /* NaN if all the band is masked */
};

/* The start of the work area. */
struct unwrapping {
    atomic_bool needs_fit, is_masked;
    atomic_uint end_of_iterations; /* the first of their phases that is not needed */
    struct band_sums bands[];
};

/* Where the rest of it lies, in bytes. */
struct unwrapping_layout {
    uint64_t residual, direction, correction, scratch;
};

/* One part's view of a plane. The surface is fitted where the result will be. */
struct surface_fit {
    struct unwrapping *state;
    struct band_sums *sums; /* of this band */
    const struct rp_form *form;
    struct band band;
    size_t begin, end; /* the band's samples */
    const real *wrapped;
    real *surface, *residual, *direction, *correction;
    void *scratch;
};

static struct unwrapping_layout unwrapping_layout_of(const struct rp_form *form)
{
    const uint64_t plane = rp_round_up(rp_form_samples(form) * sizeof(real), RP_CPU_ALIGNMENT);
    const uint64_t first = rp_round_up(
        sizeof(struct unwrapping) + band_count(form) * sizeof(struct band_sums), RP_CPU_ALIGNMENT);
    return (struct unwrapping_layout){first, first + plane, first + 2 * plane, first + 3 * plane};
}

static struct surface_fit surface_fit_of(const struct rp_plane_part *part)
{
    const struct rp_form *form = &part->stage->step->in;
    const struct unwrapping_layout layout = unwrapping_layout_of(form);
    const struct band band = band_of(part);
    struct unwrapping *state = part->work;
    char *work = part->work;
    return (struct surface_fit){
        .state = state,
        .sums = state->bands + part->index,
        .form = form,
        .band = band,
        .begin = band.first * form->length,
        .end = band.end * form->length,
        .wrapped = part->in,
        .surface = part->out,
        .residual = (real *)(work + layout.residual),
        .direction = (real *)(work + layout.direction),
        .correction = (real *)(work + layout.correction),
        .scratch = work + layout.scratch,
    };
}

/* Leaves the turns of each row's first sample where the residual may later be. */
static void integrate_down(const struct surface_fit *fit)
{
    const size_t width = fit->form->length;
    vec turns = splat(0);
    for (size_t i = 0; i < fit->form->height; i++) {
        turns += turns_between(splat(fit->wrapped[(i ? i - 1 : 0) * width]), splat(fit->wrapped[i * width]));
        fit->residual[i] = LANE(turns, 0);
        rp_checkpoint(5);
    }
    atomic_store_explicit(&fit->state->needs_fit, !isfinite(LANE(turns, 0)), memory_order_relaxed);
    atomic_store_explicit(&fit->state->is_masked, false, memory_order_relaxed);
    atomic_store_explicit(&fit->state->end_of_iterations, ALIGN_SURFACE, memory_order_relaxed);
}

/* False if a cell between the row and the one above has a residue, or a masked corner. */
static bool integrate_row(const real *above, const real *row, size_t width, real first_turns, real *out)
{
    vec turns = splat(first_turns);
    mask has_residue = {0};
    out[0] = LANE(less_turns(splat(row[0]), turns), 0);
    EACH_VECTOR(j, 1, width)
    {
        const size_t count = width - j;
        const vec here = load_some(row + j, count), left = load_some(row + j - 1, count);
        const vec up = load_some(above + j, count), corner = load_some(above + j - 1, count);
        const vec across = turns_between(left, here), sums = running_sums(across);
        has_residue |=
            (turns_between(corner, left) + across) - (turns_between(corner, up) + turns_between(up, here)) !=
            0;
        store_some(out + j, less_turns(here, turns + sums), count);
        turns += LANE(sums, LANES - 1);
    }
    return !any(has_residue);
}

static void integrate_across(const struct surface_fit *fit)
{
    const size_t width = fit->form->length;
    for (size_t i = fit->band.first; i < fit->band.end && !fit->state->needs_fit; i++) {
        const real *row = fit->wrapped + i * width;
        if (!integrate_row(i ? row - width : row, row, width, fit->residual[i], fit->surface + i * width))
            fit->state->needs_fit = true;
        rp_checkpoint((double)width);
    }
}

/* The vector at row i and column j, with NaN outside the plane. Either may have wrapped round below 0. */
INLINE vec load_or_mask(const struct rp_form *form, const real *plane, size_t i, size_t j)
{
    const size_t width = form->length;
    if (i < form->height && j < width && j + LANES <= width)
        return load_unaligned(plane + i * width + j);
    vec v = splat(NAN);
    for (size_t lane = 0; i < form->height && lane < LANES; lane++)
        if (j + lane < width)
            lanes_of(&v)[lane] = plane[i * width + (j + lane)];
    return v;
}

/* Sums how far each sample of `values` exceeds those of its neighbours that are not masked. With no values,
 * it sums the wrapped differences. */
INLINE void sum_differences(const struct surface_fit *fit, const real *values, real *to)
{
    static const int down[] = {-1, 0, 0, 1}, across[] = {0, -1, 1, 0};
    const struct rp_form form = *fit->form;
    const real *wrapped = fit->wrapped;
    for (size_t i = fit->band.first; i < fit->band.end; i++) {
        EACH_VECTOR(j, 0, form.length)
        {
            const vec here = load_or_mask(&form, wrapped, i, j);
            const vec value = values ? load_or_mask(&form, values, i, j) : here;
            vec sum = splat(0);
            UNROLL
            for (size_t side = 0; side < RP_COUNT(down); side++) {
                const size_t row = i + (size_t)down[side], column = j + (size_t)across[side];
                const vec turns = (here - load_or_mask(&form, wrapped, row, column)) * TURNS_PER_RADIAN;
                const vec difference =
                    values ? value - load_or_mask(&form, values, row, column) : turns - nearest(turns);
                sum += choose(is_finite(turns), difference, splat(0));
            }
            store_some(to + i * form.length + j, sum, form.length - j);
        }
        rp_checkpoint((double)form.length);
    }
}

static void begin_fit(const struct surface_fit *fit)
{
    sum_differences(fit, NULL, fit->residual);
    mask is_masked = {0};
    EACH_VECTOR(at, fit->begin, fit->end)
    {
        is_masked |= is_nan(load_some(fit->wrapped + at, fit->end - at) * 0);
        store_some(fit->surface + at, splat(0), fit->end - at);
    }
    if (any(is_masked))
        fit->state->is_masked = true;
}

static double dot_in_band(const struct surface_fit *fit, const real *a, const real *b)
{
    vec sum = splat(0);
    EACH_VECTOR(at, fit->begin, fit->end)
    sum += load_some(a + at, fit->end - at) * load_some(b + at, fit->end - at);
    return sum_of_lanes(sum);
}

/* to = a + factor * b */
static void combine_in_band(const struct surface_fit *fit, real *to, const real *a, double factor,
                            const real *b)
{
    const size_t end = fit->end;
    EACH_VECTOR(at, fit->begin, end)
    store_some(to + at, load_some(a + at, end - at) + (real)factor * load_some(b + at, end - at), end - at);
}

/* The sum of one field of every band's sums. */
static double over_bands(const struct surface_fit *fit, const double *own)
{
    const char *first = (const char *)fit->state->bands + ((const char *)own - (const char *)fit->sums);
    double sum = 0;
    for (size_t band = 0, count = band_count(fit->form); band < count; band++)
        sum += *(const double *)(first + band * sizeof *fit->sums);
    return sum;
}

static void choose_direction(const struct surface_fit *fit, unsigned iteration, unsigned phase)
{
    const double energy = over_bands(fit, &fit->sums->energy[iteration % 2]);
    if (!fit->state->is_masked) {
        combine_in_band(fit, fit->surface, fit->surface, 1, fit->correction);
        fit->state->end_of_iterations = phase + 1;
    } else if (!(energy > rp_unwrap2_tolerance(fit->form, RP_DOUBLE_PRECISION))) {
        fit->state->end_of_iterations = phase + 1;
    } else if (iteration == 0) {
        combine_in_band(fit, fit->direction, fit->correction, 0, fit->correction);
    } else {
        const double earlier = over_bands(fit, &fit->sums->energy[(iteration - 1) % 2]);
        combine_in_band(fit, fit->direction, fit->correction, energy / earlier, fit->direction);
    }
}

/* The direction's Laplacian has taken the correction's place. */
static void descend(const struct surface_fit *fit, unsigned iteration)
{
    const double curvature = over_bands(fit, &fit->sums->curvature);
    const double distance =
        curvature > 0 ? over_bands(fit, &fit->sums->energy[iteration % 2]) / curvature : 0;
    combine_in_band(fit, fit->surface, fit->surface, distance, fit->direction);
    combine_in_band(fit, fit->residual, fit->residual, -distance, fit->correction);
}

static void iterate_fit(const struct rp_plane_part *part, const struct surface_fit *fit)
{
    const unsigned iteration = (part->phase - FIRST_ITERATION) / ITERATION_PHASES;
    const unsigned phase = (part->phase - FIRST_ITERATION) % ITERATION_PHASES;
    switch (phase) {
    case MEASURE_RESIDUAL:
        fit->sums->energy[iteration % 2] = dot_in_band(fit, fit->residual, fit->correction);
        break;
    case CHOOSE_DIRECTION:
        choose_direction(fit, iteration, part->phase);
        break;
    case MEASURE_DIRECTION:
        sum_differences(fit, fit->direction, fit->correction);
        fit->sums->curvature = dot_in_band(fit, fit->direction, fit->correction);
        break;
    case DESCEND:
        descend(fit, iteration);
        break;
    default:
        rp_poisson_run(part, phase, fit->residual, fit->correction, fit->scratch);
    }
}

/* How many turns the samples lie above the surface. */
INLINE vec gaps_at(const struct surface_fit *fit, size_t at)
{
    return load_some(fit->wrapped + at, fit->end - at) * TURNS_PER_RADIAN -
           load_some(fit->surface + at, fit->end - at);
}

/* The surface is free by a constant, and the best one is the gaps' circular mean. */
static void align_surface(const struct surface_fit *fit)
{
    vec cosines = splat(0), sines = splat(0);
    real first_gap = NAN;
    EACH_VECTOR(at, fit->begin, fit->end)
    {
        vec gaps = gaps_at(fit, at);
        const mask counts = is_finite(gaps) & (lane_numbers() < (real)(fit->end - at));
        const vec angle = choose(counts, (gaps - nearest(gaps)) * TAU, splat(0));
        cosines += choose(counts, vector_cos(angle), splat(0));
        sines += vector_sin(angle);
        for (size_t lane = 0; !isfinite(first_gap) && lane < rp_min(LANES, fit->end - at); lane++)
            first_gap = lanes_of(&gaps)[lane];
    }
    fit->sums->cosines = sum_of_lanes(cosines);
    fit->sums->sines = sum_of_lanes(sines);
    fit->sums->first_gap = first_gap;
}

static void round_to_surface(const struct surface_fit *fit)
{
    const real offset =
        (real)(atan2(over_bands(fit, &fit->sums->sines), over_bands(fit, &fit->sums->cosines)) / (2 * M_PI));
    const struct band_sums *first = fit->state->bands;
    while (first < fit->sums && !isfinite(first->first_gap))
        first++;
    const vec first_turns = nearest(splat(first->first_gap - offset));
    EACH_VECTOR(at, fit->begin, fit->end)
    {
        const vec turns = nearest(gaps_at(fit, at) - offset) - first_turns;
        store_some(fit->surface + at, less_turns(load_some(fit->wrapped + at, fit->end - at), turns),
                   fit->end - at);
    }
}

static unsigned unwrap2_needed_phase(const void *work, unsigned phase)
{
    const struct unwrapping *state = work;
    if (phase < BEGIN_FIT)
        return phase;
    if (!state->needs_fit)
        return UNWRAP2_PHASES;
    return phase < state->end_of_iterations ? phase : (unsigned)rp_max(phase, ALIGN_SURFACE);
}

static void unwrap2_part(const struct rp_plane_part *part)
{
    if (unwrap2_needed_phase(part->work, part->phase) != part->phase)
        return;
    const struct surface_fit fit = surface_fit_of(part);
    switch (part->phase) {
    case INTEGRATE_DOWN:
        integrate_down(&fit);
        break;
    case INTEGRATE_ACROSS:
        integrate_across(&fit);
        break;
    case BEGIN_FIT:
        begin_fit(&fit);
        break;
    case ALIGN_SURFACE:
        align_surface(&fit);
        break;
    case ROUND_TO_SURFACE:
        round_to_surface(&fit);
        break;
    default:
        iterate_fit(part, &fit);
    }
}

static uint64_t unwrap2_parts(const struct rp_step *step, unsigned phase)
{
    const unsigned within = (phase - FIRST_ITERATION) % ITERATION_PHASES;
    if (phase >= FIRST_ITERATION && phase < ALIGN_SURFACE && within < POISSON_PHASES)
        return rp_poisson_parts(&step->in, within);
    return phase == UNWRAP2_PHASES ? 0 : phase == INTEGRATE_DOWN ? 1 : band_count(&step->in);
}

static uint64_t unwrap2_work_bytes(const struct rp_step *step)
{
    return unwrapping_layout_of(&step->in).scratch + rp_poisson_scratch_bytes(&step->in);
}

const struct rp_cpu_kernel KERNEL(unwrap2) = {.prepare = rp_poisson_prepare,
                                              .work_bytes = unwrap2_work_bytes,
                                              .parts = unwrap2_parts,
                                              .run_part = unwrap2_part,
                                              .needed_phase = unwrap2_needed_phase};
