/* Each ray is measured twice, from opposite sides, at columns that mirror one another in the axis. So the
 * centre is the column about which such pairs agree best. All are tried on coarse bins of columns, and the
 * best is followed through finer ones. Candidates lie half a bin apart, so they are named by `twice` their
 * column. */
#include "kernels/chain/tomography/centering.h"

#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "kernels/chain/tomography/opposite_rays.h"

#define COARSEST_BINS 256
#define REFINEMENT 4           /* of the bins' width, from one level to the next */
#define LEVEL_PAIRS (1 << 21)  /* about the most that a level compares, which bounds its views */
#define SAMPLE_PAIRS (1 << 18) /* the same, where the centre is given */
#define BLEND_PAIRS 16         /* to find a bin's opposite views costs about as much as so many */
#define LEAST_VIEWS 16
#define MOST_VIEWS 256
#define LEAST_OVERLAP_BINS 6
#define MOST_CANDIDATES (2 * COARSEST_BINS)
#define PARALLEL_SAMPLE_BINS 64 /* it is only asked whether it looks like counts */
#define SAMPLE_REACH 4          /* in candidates, to either side of a given centre */

/* A misfit is 0 where the pairs are equal, and 1 where they are unrelated. */
#define DOUBTFUL_MISFIT 0.25
#define CHANCE_MISFIT 0.6 /* a few pairs of noise may agree so well */
/* The reverse direction must leave at most this share of the misfit. Noise adds to both. A full turn compares
 * the same rays for both, so a smaller gain will do. */
#define MUCH_BETTER 0.6
#define MUCH_BETTER_IN_FULL_TURN 0.85
#define LEAST_TELLING_MISFIT 1e-5
/* Of the sinogram's variance. Pairs that vary less, as in the air beside the object, tell nothing. */
#define LEAST_CONTRAST 1e-3

struct search {
    const struct rp_scan *scan;
    float *sinogram, *binned;
    double variance;
    uint64_t level_pairs;
    struct rp_circle circle;
    uint64_t *facing; /* the directions that have opposite rays */
    uint64_t facing_count;
    double fan_step; /* the tangent of a ray's angle, for each column from the axis */
};

struct level {
    const float *rows;
    int64_t bins, width; /* of each, in columns */
    int64_t first, last; /* of its candidates */
};

struct agreement {
    double pairs, sum, squares, squared_differences;
};

struct best {
    double column, misfit;
    bool is_at_end; /* of the range that was searched */
};

uint64_t rp_sinogram_bytes(const struct rp_scan *scan)
{
    return rp_round_up(scan->views * scan->columns * sizeof(float), sizeof(double));
}

uint64_t rp_centering_bytes(const struct rp_scan *scan)
{
    return scan->views * (sizeof(struct rp_direction) + sizeof(uint64_t)) + 3 * rp_sinogram_bytes(scan) / 2;
}

/* ---- The views ---- */

static double fan_step_of(const struct rp_scan *scan)
{
    return scan->across / scan->tilt_cos * scan->inverse_sod;
}

/* How far the source turns before it sends a ray back along the one at this distance from the axis. */
static double degrees_to_opposite(double fan_step, double columns)
{
    return 180 - 360 / M_PI * atan(columns * fan_step);
}

static bool faces_another(const struct rp_circle *circle, uint64_t at, double fan_step, uint64_t columns)
{
    struct rp_blend blend;
    uint64_t hint = 0;
    for (int quarter = -1; quarter <= 1; quarter++) {
        const double turn = degrees_to_opposite(fan_step, quarter * (double)columns / 4);
        if (rp_blend_at(circle, circle->each[at].degrees + turn, &hint, &blend))
            return true;
    }
    return false;
}

bool rp_check_opposite_views(const struct rp_geometry *geometry, struct rp_error *error)
{
    const struct rp_scan *scan = &geometry->scan;
    struct rp_direction *room = malloc(scan->views * sizeof *room);
    if (!room)
        return rp_out_of_memory(error);
    const struct rp_circle circle = rp_circle_of(geometry, room);
    bool found = false;
    for (uint64_t at = 0; at < circle.count && !found; at++)
        found = faces_another(&circle, at, fan_step_of(scan), scan->columns);
    free(room);
    return found || rp_fail(error, RP_INVALID,
                            "cannot find the axis, since no two views face one another; give its column as "
                            "center=NUMBER");
}

/* A sample with no value takes the one before it. The mean is taken off, so that sums keep their digits, and
 * returned. */
static double clean(struct search *search)
{
    const uint64_t columns = search->scan->columns, count = search->scan->views * columns;
    double sum = 0, squares = 0;
    for (float *row = search->sinogram; row < search->sinogram + count; row += columns) {
        float last = 0;
        for (uint64_t j = 0; j < columns; j++) {
            last = row[j] = isfinite(row[j]) ? row[j] : last;
            sum += last;
        }
    }
    const float mean = (float)(sum / (double)count);
    for (uint64_t i = 0; i < count; i++) {
        const double sample = search->sinogram[i] -= mean;
        squares += sample * sample;
    }
    search->variance = squares / (double)count;
    return mean;
}

/* Where the beam passes the object, counts are steady and at their highest, while absorbance is near 0. An
 * edge that is within the object, as one of a displaced detector is, is not asked. */
static bool looks_like_counts(const struct search *search, double mean)
{
    const struct rp_scan *scan = search->scan;
    for (uint64_t side = 0; side < 2; side++) {
        double sum = 0, squares = 0;
        for (uint64_t view = 0; view < scan->views; view++) {
            const double sample = search->sinogram[view * scan->columns + side * (scan->columns - 1)];
            sum += sample;
            squares += sample * sample;
        }
        const double above = sum / (double)scan->views, level = mean + above,
                     spread = sqrt(fmax(squares / (double)scan->views - above * above, 0));
        const bool is_bright = level > 20 || fabs(level - 1) < 0.1; /* in counts, or as a share of the flat */
        if (is_bright && above > 0.5 * sqrt(search->variance) && spread < 0.05 * level)
            return true;
    }
    return false;
}

/* ---- One level ---- */

static const float *bin_columns(const struct search *search, int64_t bins, int64_t width)
{
    if (width == 1)
        return search->sinogram;
    for (uint64_t view = 0; view < search->scan->views; view++) {
        const float *sample = search->sinogram + view * search->scan->columns;
        for (int64_t bin = 0; bin < bins; bin++) {
            float sum = 0;
            for (int64_t i = 0; i < width; i++)
                sum += *sample++;
            search->binned[view * bins + bin] = sum / (float)width;
        }
    }
    return search->binned;
}

/* Adds the pairs whose bins lie `apart`, one for each candidate that has such a pair. */
static void compare_pairs(const struct level *level, uint64_t view, const struct rp_blend *opposite,
                          int64_t apart, struct agreement *agreements)
{
    const float *own = level->rows + view * level->bins, *one = level->rows + opposite->one * level->bins,
                *other = level->rows + opposite->other * level->bins;
    const int64_t least = llabs(apart), most = 2 * (level->bins - 1) - least,
                  first = level->first > least ? level->first + ((level->first + least) & 1) : least;
    for (int64_t twice = first; twice <= level->last && twice <= most; twice += 2) {
        const int64_t mirrored = (twice - apart) / 2;
        const double a = own[mirrored + apart],
                     b = one[mirrored] + opposite->share * (other[mirrored] - one[mirrored]);
        struct agreement *agreement = &agreements[twice - level->first];
        agreement->pairs++;
        agreement->sum += a + b;
        agreement->squares += a * a + b * b;
        agreement->squared_differences += (a - b) * (a - b);
    }
}

static void compare_views(const struct search *search, const struct level *level,
                          struct agreement *agreements)
{
    const uint64_t pairs_in_view = (uint64_t)(level->bins * (level->last - level->first + BLEND_PAIRS));
    const uint64_t views = rp_min(
        search->facing_count, rp_min(rp_max(search->level_pairs / pairs_in_view, LEAST_VIEWS), MOST_VIEWS));
    uint64_t hints[MOST_VIEWS] = {0};
    for (int64_t apart = 1 - level->bins; apart < level->bins; apart++) {
        const double turn = degrees_to_opposite(search->fan_step, (double)(apart * level->width) / 2);
        for (uint64_t i = 0; i < views; i++) {
            const struct rp_direction *own =
                &search->circle.each[search->facing[i * search->facing_count / views]];
            struct rp_blend opposite;
            if (rp_blend_at(&search->circle, own->degrees + turn, &hints[i], &opposite))
                compare_pairs(level, own->view, &opposite, apart, agreements);
        }
    }
}

static double misfit_of(const struct search *search, const struct agreement *agreement)
{
    if (!agreement->pairs)
        return 1;
    const double mean = agreement->sum / (2 * agreement->pairs),
                 variances = agreement->squares / agreement->pairs - 2 * mean * mean,
                 lacking = fmax(LEAST_CONTRAST * search->variance - variances, 0);
    return (agreement->squared_differences / agreement->pairs + lacking) / (variances + lacking);
}

/* The bottom of a parabola through the best candidate and its neighbours. */
static struct best search_level(const struct search *search, const struct level *level)
{
    struct agreement agreements[MOST_CANDIDATES] = {0};
    compare_views(search, level, agreements);
    const int64_t last = level->last - level->first;
    int64_t at = 0;
    for (int64_t i = 1; i <= last; i++)
        at = misfit_of(search, &agreements[i]) < misfit_of(search, &agreements[at]) ? i : at;

    double misfit = misfit_of(search, &agreements[at]), twice = (double)(level->first + at);
    if (at > 0 && at < last) {
        const double before = misfit_of(search, &agreements[at - 1]),
                     after = misfit_of(search, &agreements[at + 1]),
                     shift = (before - after) / (2 * (before - 2 * misfit + after));
        twice += shift;
        misfit = fmax(misfit - (before - after) * shift / 4, 0);
    }
    const double width = (double)level->width;
    return (struct best){twice / 2 * width + (width - 1) / 2, misfit, at == 0 || at == last};
}

/* ---- All levels ---- */

static struct level level_of(const struct search *search, uint64_t width)
{
    const int64_t bins = (int64_t)(search->scan->columns / width);
    const int64_t margin =
        search->scan->is_displaced ? (int64_t)rp_min(LEAST_OVERLAP_BINS, bins / 2) : bins / 2 - 1;
    return (struct level){bin_columns(search, bins, (int64_t)width), bins, (int64_t)width, margin,
                          2 * (bins - 1) - margin};
}

static void set_fan(struct search *search, double fan_step)
{
    search->fan_step = fan_step;
    search->facing_count = 0;
    for (uint64_t at = 0; at < search->circle.count; at++)
        if (faces_another(&search->circle, at, fan_step, search->scan->columns))
            search->facing[search->facing_count++] = at;
}

static struct best search_levels(struct search *search, double fan_step)
{
    set_fan(search, fan_step);
    uint64_t width = rp_divide_up(search->scan->columns, COARSEST_BINS);
    struct level level = level_of(search, width);
    struct best best = search_level(search, &level);
    while (width > 1) {
        const double doubt = (double)width;
        level = level_of(search, width = rp_divide_up(width, REFINEMENT));
        const double twice = (2 * best.column + 1) / (double)width - 1, reach = 2 * doubt / (double)width;
        level.first = (int64_t)fmax(floor(twice - reach), 0);
        level.last = (int64_t)fmin(ceil(twice + reach), 2 * (double)(level.bins - 1));
        const bool was_at_end = best.is_at_end;
        best = search_level(search, &level);
        best.is_at_end |= was_at_end;
    }
    return best;
}

/* To turn the other way is to mirror the fan. Parallel beams cannot tell. */
static bool fits_reversed(struct search *search, struct best best,
                          struct best (*find_best)(struct search *search, double fan_step))
{
    if (search->scan->inverse_sod == 0 || best.misfit <= LEAST_TELLING_MISFIT)
        return false;
    const double share =
        search->circle.gap_after == search->circle.count ? MUCH_BETTER_IN_FULL_TURN : MUCH_BETTER;
    const struct best reversed = find_best(search, -fan_step_of(search->scan));
    return !reversed.is_at_end && reversed.misfit < fmin(share * best.misfit, CHANCE_MISFIT);
}

void rp_find_center(const struct rp_geometry *geometry, void *work, double values[RP_CENTER_VALUES])
{
    const struct rp_scan *scan = &geometry->scan;
    struct rp_direction *directions = (struct rp_direction *)((char *)work + rp_sinogram_bytes(scan));
    struct search search = {scan, work, .level_pairs = LEVEL_PAIRS,
                            .circle = rp_circle_of(geometry, directions)};
    search.facing = (uint64_t *)(directions + scan->views);
    search.binned = (float *)(search.facing + scan->views);
    memset(values, 0, RP_CENTER_VALUES * sizeof *values);

    const double mean = clean(&search), middle = (double)(scan->columns - 1) / 2;
    struct best best = {middle, 1};
    if (isnormal(search.variance)) {
        best = search_levels(&search, fan_step_of(scan));
        values[RP_CENTER_REVERSED] = fits_reversed(&search, best, search_levels);
        values[RP_CENTER_COUNTS] = looks_like_counts(&search, mean);
    }
    values[RP_CENTER_DOUBTFUL] = best.is_at_end || best.misfit > DOUBTFUL_MISFIT;

    /* Under a tilt, the rows that were gathered cross the axis a little above or below the
     * source's height. */
    const double lean = scan->tilt_sin / scan->tilt_cos,
                 column = best.column + (best.column - middle) * lean * lean;
    values[RP_CENTER_COLUMN] = scan->column_start + scan->column_step * round(100 * column) / 100;
}

/* ---- Where the centre is given ---- */

struct rp_sample_bins rp_sample_bins_of(const struct rp_scan *scan)
{
    const uint64_t width =
        rp_divide_up(scan->columns, scan->inverse_sod == 0 ? PARALLEL_SAMPLE_BINS : COARSEST_BINS);
    return (struct rp_sample_bins){scan->columns / width, width};
}

static struct best search_near_center(struct search *search, double fan_step)
{
    set_fan(search, fan_step);
    const int64_t bins = (int64_t)search->scan->columns;
    const double last = 2 * (double)(bins - 1), twice = fmin(round(2 * search->scan->center), last);
    return search_level(search,
                        &(struct level){search->sinogram, bins, 1, (int64_t)fmax(twice - SAMPLE_REACH, 0),
                                        (int64_t)fmin(twice + SAMPLE_REACH, last)});
}

void rp_judge_sample(const struct rp_geometry *geometry, float *sample, double values[RP_CENTER_VALUES])
{
    struct rp_scan binned = geometry->scan;
    const struct rp_sample_bins bins = rp_sample_bins_of(&binned);
    binned.columns = bins.count;
    binned.across *= (double)bins.width;
    binned.center = (binned.center + 0.5) / (double)bins.width - 0.5;

    struct search search = {&binned, .level_pairs = SAMPLE_PAIRS};
    search.sinogram = sample;
    const double mean = clean(&search);
    if (!isnormal(search.variance))
        return;
    values[RP_CENTER_COUNTS] = looks_like_counts(&search, mean);
    struct rp_direction *directions =
        binned.inverse_sod == 0 ? NULL : malloc(binned.views * (sizeof *directions + sizeof *search.facing));
    if (!directions)
        return;
    search.circle = rp_circle_of(geometry, directions);
    search.facing = (uint64_t *)(directions + binned.views);
    values[RP_CENTER_REVERSED] =
        fits_reversed(&search, search_near_center(&search, fan_step_of(&binned)), search_near_center);
    free(directions);
}
