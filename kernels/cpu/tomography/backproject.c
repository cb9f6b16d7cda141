/* A vector is a patch of one slice, 4 x 4 voxels at most. They fall so close together on a view that one load
 * holds the samples of them all, and a permutation hands those out: there is no gather. A block's sums stay
 * in the first-level cache for a whole batch of views.
 *
 * Lengths here are in detector columns. Single precision has too few digits for a place on a large detector,
 * so voxels count from their block's middle, and rows and columns from a sample near where that falls. */
#include "kernels/cpu/tomography/backproject.h"

#include "kernels/cpu/planes/planes.h"

enum {
    PATCH_WIDTH = RP_LANES >= 8   ? 4
                  : RP_LANES >= 2 ? 2
                                  : 1,
    PATCH_HEIGHT = RP_LANES / PATCH_WIDTH,
    PATCHES_ACROSS = BLOCK_SIDE / PATCH_WIDTH,
    PATCHES = BLOCK_SIDE * BLOCK_SIDE / RP_LANES,
    SLICE_VECTORS = RP_FOLD_SLICES / RP_LANES,
};

/* One slice of a patch may straddle this many of a view's rows, and all its slices that many. */
#define MOST_STRADDLED (BORDER_BELOW - 2)
#define MOST_LINES 96
#define MOST_GAIN 8
#define ROUNDING_SLACK 0.05 /* in samples, for positions in single precision */

#if defined(INTRINSIC) && VECTOR_BYTES >= 32
#define CAN_PERMUTE 1
#else
#define CAN_PERMUTE 0
#endif

typedef VECTOR_OF(int32_t) indices;

enum method {
    BY_SLICES,  /* each slice reads its own row */
    BY_LINES,   /* a patch's slices share their columns, so each row is interpolated across once */
    BY_WINDOWS, /* they do not, since the axis is tilted */
    BY_SAMPLES, /* a patch falls too far apart for one load */
};

/* A view's rows, or its columns, from the corner of its border. A voxel falls on
 * axis + gain * (t * per_t + of_slices + of_slice[k]), where t is its distance across the beam. */
struct projection {
    union {
        vec vectors[SLICE_VECTORS];
        real each[RP_FOLD_SLICES];
    } of_slice;
    double axis, per_t, of_slices;
    real last;  /* the first zero past the view */
    real reach; /* how far a patch's voxels may fall from its centre */
};

/* A function of a voxel's place in its block. */
struct linear {
    real at_middle, per_x, per_y;
};

/* In one view, a voxel falls on origin + gain * (offset + of_slice[k]). The origin is a whole number. */
struct shadow_along {
    struct linear offset;
    real origin;
};

/* Where a block falls on one view. The gain, or magnification over that at the axis, is 1 / depth. */
struct shadow {
    struct shadow_along row, column;
    struct linear depth;
};

struct block {
    vec sums[PATCHES][RP_FOLD_SLICES];
    vec x[PATCHES], y[PATCHES];
    vec center_x[PATCHES / LANES], center_y[PATCHES / LANES]; /* a lane for each patch */
    struct projection row, column;
    struct shadow shadows[RP_MOST_BATCH_VIEWS];
    double middle_x, middle_y; /* from the axis */
    double inverse_sod;
    size_t slices, pitch;
    int straddled;
    enum method method;
};

/* Some voxels' offsets, and their gains. */
struct place {
    vec row, column, gain;
};

/* The ends of a view's rows or columns, counted from a shadow's origin. */
struct bounds {
    real first, last;
};

INLINE struct bounds bounds_of(const struct projection *projection, const struct shadow_along *along)
{
    return (struct bounds){-along->origin, projection->last - along->origin};
}

INLINE vec linear_at(struct linear function, vec x, vec y)
{
    return function.at_middle + x * function.per_x + y * function.per_y;
}

INLINE struct place place_of(const struct shadow *shadow, vec x, vec y, bool is_cone)
{
    return (struct place){linear_at(shadow->row.offset, x, y), linear_at(shadow->column.offset, x, y),
                          is_cone ? 1 / linear_at(shadow->depth, x, y) : splat(1)};
}

/* NaN becomes the first. */
INLINE vec within(struct bounds bounds, vec position)
{
    return smaller(larger(position, splat(bounds.first)), splat(bounds.last));
}

/* Where the samples begin that a patch reads, given where its centre falls. */
INLINE vec window_start(const struct projection *projection, struct bounds bounds, vec center)
{
    return rounded_down(within(bounds, center - projection->reach));
}

/* Each lane's sample of those from `window` on. */
INLINE vec pick_samples(const real *window, mask index)
{
#if CAN_PERMUTE && VECTOR_BYTES == 64
    return INTRINSIC(permutexvar)((__m512i)index, load_unaligned(window));
#elif CAN_PERMUTE
    const mask halves = BY_PRECISION(index, (index << 1 | index << 33) + (INT64_C(1) << 32));
    return (vec)_mm256_permutevar8x32_ps((__m256)load_unaligned(window), (__m256i)halves);
#else
    vec v = splat(0);
    UNROLL
    for (size_t lane = 0; lane < LANES; lane++)
        LANE(v, lane) = window[LANE(index, lane)];
    return v;
#endif
}

/* How a patch reads any row of a view. The weights include the square of its gain. */
struct column_taps {
    mask index;
    vec left, right;
};

INLINE struct column_taps column_taps_of(struct bounds columns, vec column, vec start, vec gain)
{
    const vec offset = larger(within(columns, column) - start, splat(0));
    const indices whole = CONVERT(offset, int32_t);
    const vec weight = squared(gain), right = (offset - CONVERT(whole, real)) * weight;
    return (struct column_taps){CONVERT(whole, real_bits), weight - right, right};
}

INLINE vec add_across(vec sum, const real *window, struct column_taps taps)
{
    return sum + taps.left * pick_samples(window, taps.index) +
           taps.right * pick_samples(window + 1, taps.index);
}

/* Adding -0 changes nothing, so the compiler drops it. */
INLINE vec interpolate_across(const real *window, struct column_taps taps)
{
    return add_across(splat((real)-0.0), window, taps);
}

/* Between the lines, at an offset below straddled + 1. One below 0 lies in the border. */
INLINE vec interpolate_down(const vec *lines, vec offset, int straddled)
{
    /* NOLINTBEGIN(clang-analyzer-core.*): the caller fills every line that its windows span */
    vec value = lines[0] + larger(offset, splat(0)) * (lines[1] - lines[0]);
    for (int line = 1; line <= straddled; line++) {
        const vec past = offset - (real)line;
        value = choose_if_less(past, splat(0), value, lines[line] + past * (lines[line + 1] - lines[line]));
    }
    /* NOLINTEND(clang-analyzer-core.*) */
    return value;
}

/* A value for each patch of a block. */
union patch_reals {
    vec vectors[PATCHES / LANES];
    real each[PATCHES];
};

union patch_indices {
    indices vectors[PATCHES / LANES];
    int32_t each[PATCHES];
};

/* A filtered view, as a block sees it. */
struct seen_view {
    const real *origin;
    struct bounds rows, columns;
};

/* The window_start for each of a patch's slices. */
struct windows {
    union {
        vec vectors[SLICE_VECTORS];
        real each[RP_FOLD_SLICES];
    } at;
    union {
        indices vectors[SLICE_VECTORS];
        int32_t each[RP_FOLD_SLICES];
    } index;
};

INLINE void find_windows(const struct projection *projection, struct bounds bounds, vec offset, vec gain,
                         struct windows *starts)
{
    for (size_t at = 0; at < SLICE_VECTORS; at++) {
        starts->at.vectors[at] =
            window_start(projection, bounds, gain * (offset + projection->of_slice.vectors[at]));
        starts->index.vectors[at] = CONVERT(starts->at.vectors[at], int32_t);
    }
}

INLINE void add_by_slices(const struct block *block, const real *window, struct column_taps taps, vec *sums)
{
    const size_t slices = block->slices, pitch = block->pitch;
    UNROLL_BY_FOUR
    for (size_t k = 0; k < slices; k++)
        sums[k] = add_across(sums[k], window + (k + 1) * pitch, taps);
}

INLINE void add_by_lines(const struct block *block, const struct seen_view *view, int32_t left,
                         struct column_taps taps, struct place place, struct place center, int straddled,
                         vec *sums)
{
    const size_t slices = block->slices;
    const ptrdiff_t pitch = (ptrdiff_t)block->pitch;
    struct windows tops;
    find_windows(&block->row, view->rows, center.row, center.gain, &tops);
    const int32_t first = tops.index.each[0], count = tops.index.each[slices - 1] - first + straddled + 2;
    vec lines[MOST_LINES];
    const real *window = view->origin + (first * pitch + left);
    for (int32_t line = 0; line < count; line++, window += pitch)
        lines[line] = interpolate_across(window, taps);

    const vec row = place.gain * place.row;
    UNROLL_BY_FOUR
    for (size_t k = 0; k < slices; k++)
        sums[k] +=
            interpolate_down(lines + (tops.index.each[k] - first),
                             row - tops.at.each[k] + place.gain * block->row.of_slice.each[k], straddled);
}

INLINE void add_by_windows(const struct block *block, const struct seen_view *view, struct place place,
                           struct place center, int straddled, vec *sums)
{
    const ptrdiff_t pitch = (ptrdiff_t)block->pitch;
    struct windows tops, lefts;
    find_windows(&block->row, view->rows, center.row, center.gain, &tops);
    find_windows(&block->column, view->columns, center.column, center.gain, &lefts);
    for (size_t k = 0; k < block->slices; k++) {
        const vec column = place.gain * (place.column + block->column.of_slice.each[k]),
                  row = place.gain * (place.row + block->row.of_slice.each[k]);
        const struct column_taps taps =
            column_taps_of(view->columns, column, splat(lefts.at.each[k]), place.gain);
        const real *window = view->origin + (tops.index.each[k] * pitch + lefts.index.each[k]);
        vec lines[MOST_STRADDLED + 2];
        lines[0] = interpolate_across(window, taps);
        lines[1] = interpolate_across(window + pitch, taps);
        for (int line = 1; line <= straddled; line++)
            lines[line + 1] = interpolate_across(window + (line + 1) * pitch, taps);
        sums[k] += interpolate_down(lines, row - tops.at.each[k], straddled);
    }
}

static void add_by_samples(const struct block *block, const struct seen_view *view, struct place place,
                           vec *sums)
{
    const ptrdiff_t pitch = (ptrdiff_t)block->pitch;
    for (size_t k = 0; k < block->slices; k++) {
        const vec row = within(view->rows, place.gain * (place.row + block->row.of_slice.each[k])),
                  column =
                      within(view->columns, place.gain * (place.column + block->column.of_slice.each[k])),
                  top = rounded_down(row), left = rounded_down(column);
        const struct column_taps taps = column_taps_of(view->columns, column, left, place.gain);
        const indices tops = CONVERT(top, int32_t), lefts = CONVERT(left, int32_t);
        vec corners[2][2];
        for (size_t lane = 0; lane < LANES; lane++) {
            const real *corner =
                view->origin + (LANE(tops, lane) * pitch + LANE(lefts, lane) + LANE(taps.index, lane));
            UNROLL
            for (ptrdiff_t at = 0; at < 4; at++)
                lanes_of(&corners[at / 2][at % 2])[lane] = corner[at / 2 * pitch + at % 2];
        }
        const vec lines[2] = {taps.left * corners[0][0] + taps.right * corners[0][1],
                              taps.left * corners[1][0] + taps.right * corners[1][1]};
        sums[k] += interpolate_down(lines, row - top, 0);
    }
}

/* The part of the next view that a block will read. It lies too far from this one's for the processor to
 * guess. */
struct footprint {
    const real *row;
    size_t rows_left;
};

INLINE size_t sample_near(const struct projection *projection, real position)
{
    return position > 0 ? (size_t)(position < projection->last ? position : projection->last) : 0;
}

INLINE struct footprint footprint_of(const struct block *block, const real *view, const struct shadow *shadow)
{
    view +=
        sample_near(&block->column, shadow->column.origin - BLOCK_SIDE * block->column.reach / PATCH_WIDTH);
    if (block->method == BY_SLICES)
        return (struct footprint){view + block->pitch, block->slices};
    const real height = block->row.of_slice.each[block->slices - 1] / shadow->depth.at_middle;
    const size_t first = sample_near(&block->row, shadow->row.origin - 1),
                 end = sample_near(&block->row, shadow->row.origin + height + 4);
    return (struct footprint){view + first * block->pitch, end > first ? end - first : 0};
}

INLINE void prefetch_rows(struct footprint *next, size_t pitch)
{
    for (size_t rows = 0; rows < 2 && next->rows_left; rows++, next->rows_left--, next->row += pitch) {
        UNROLL
        for (size_t j = 0; j < (size_t)3 * BLOCK_SIDE; j += RP_CPU_ALIGNMENT / sizeof(real))
            __builtin_prefetch(next->row + j);
    }
}

/* Each caller gives constants for the last three. */
INLINE void add_view_as(struct block *block, const real *samples, const struct shadow shadow,
                        struct footprint next, enum method method, bool is_cone, int straddled)
{
    const size_t origin_row = method == BY_SLICES ? 0 : (size_t)shadow.row.origin;
    const struct seen_view view = {samples + origin_row * block->pitch + (size_t)shadow.column.origin,
                                   bounds_of(&block->row, &shadow.row),
                                   bounds_of(&block->column, &shadow.column)};
    union patch_reals center_row, center_column, center_gain, starts;
    union patch_indices lefts;
    for (size_t at = 0; at < PATCHES / LANES; at++) {
        const struct place center = place_of(&shadow, block->center_x[at], block->center_y[at], is_cone);
        center_row.vectors[at] = center.row;
        center_column.vectors[at] = center.column;
        center_gain.vectors[at] = center.gain;
        starts.vectors[at] = window_start(&block->column, view.columns, center.gain * center.column);
        lefts.vectors[at] = CONVERT(starts.vectors[at], int32_t);
    }
    for (size_t patch = 0; patch < PATCHES; patch++) {
        const struct place place = place_of(&shadow, block->x[patch], block->y[patch], is_cone),
                           center = {splat(center_row.each[patch]), splat(center_column.each[patch]),
                                     splat(center_gain.each[patch])};
        const int32_t left = lefts.each[patch];
        const struct column_taps taps =
            column_taps_of(view.columns, place.gain * place.column, splat(starts.each[patch]), place.gain);
        vec *sums = block->sums[patch];
        prefetch_rows(&next, block->pitch);
        if (method == BY_SLICES)
            add_by_slices(block, view.origin + left, taps, sums);
        else if (method == BY_LINES)
            add_by_lines(block, &view, left, taps, place, center, straddled, sums);
        else if (method == BY_WINDOWS)
            add_by_windows(block, &view, place, center, straddled, sums);
        else
            add_by_samples(block, &view, place, sums);
    }
}

INLINE void add_view(struct block *block, const real *view, const struct shadow *shadow,
                     struct footprint next)
{
    if (block->method == BY_SLICES && block->inverse_sod == 0)
        add_view_as(block, view, *shadow, next, BY_SLICES, false, 0);
    else if (block->method == BY_SLICES)
        add_view_as(block, view, *shadow, next, BY_SLICES, true, 0);
    else if (block->method == BY_LINES && block->straddled == 1)
        add_view_as(block, view, *shadow, next, BY_LINES, true, 1);
    else if (block->method == BY_LINES && block->straddled == 2)
        add_view_as(block, view, *shadow, next, BY_LINES, true, 2);
    else if (block->method == BY_WINDOWS && block->straddled == 1)
        add_view_as(block, view, *shadow, next, BY_WINDOWS, true, 1);
    else
        add_view_as(block, view, *shadow, next, block->method, true, block->straddled);
}

/* One view, from a block's middle. */
struct sight {
    double cos, sin, t, depth, gain;
};

/* A masked middle may lie anywhere, even at the source. */
INLINE struct shadow_along shadow_along(const struct block *block, const struct projection *projection,
                                        struct sight sight)
{
    const double offset = sight.t * projection->per_t + projection->of_slices,
                 origin = (double)sample_near(projection, (real)(projection->axis + sight.gain * offset)),
                 shift = projection->axis - origin, per_depth = shift * block->inverse_sod;
    return (struct shadow_along){{(real)(offset + shift * sight.depth),
                                  (real)(sight.cos * projection->per_t - sight.sin * per_depth),
                                  (real)(sight.sin * projection->per_t + sight.cos * per_depth)},
                                 (real)origin};
}

INLINE struct shadow shadow_of(const struct block *block, const struct rp_view_angle *angle)
{
    const double cos = angle->cos, sin = angle->sin, x = block->middle_x, y = block->middle_y,
                 depth = 1 + (y * cos - x * sin) * block->inverse_sod;
    const struct sight sight = {cos, sin, x * cos + y * sin, depth, 1 / depth};
    return (struct shadow){
        block->method == BY_SLICES ? (struct shadow_along){.origin = 0}
                                   : shadow_along(block, &block->row, sight),
        shadow_along(block, &block->column, sight),
        {(real)depth, (real)(-sin * block->inverse_sod), (real)(cos * block->inverse_sod)},
    };
}

/* Of cells that are numbered along the rows of a grid. */
INLINE vec row_in_grid(vec number, size_t width)
{
    return rounded_down(number * (1 / (real)width));
}

INLINE vec column_in_grid(vec number, size_t width)
{
    return number - row_in_grid(number, width) * (real)width;
}

static void place_patches(struct block *block, const struct rp_scan *scan, size_t top, size_t left)
{
    const real voxel = (real)(scan->voxel / scan->across), y = (real)(BLOCK_SIDE - 1) / 2, x = -y;
    block->middle_x = rp_voxel_x(scan, (double)left + (double)y) / scan->across;
    block->middle_y = rp_voxel_y(scan, (double)top + (double)y) / scan->across;
    const vec lane_x = x + column_in_grid(lane_numbers(), PATCH_WIDTH),
              lane_y = y - row_in_grid(lane_numbers(), PATCH_WIDTH);
    for (size_t patch = 0; patch < PATCHES; patch++) {
        const size_t i = patch / PATCHES_ACROSS * PATCH_HEIGHT, j = patch % PATCHES_ACROSS * PATCH_WIDTH;
        block->x[patch] = (lane_x + (real)j) * voxel;
        block->y[patch] = (lane_y - (real)i) * voxel;
    }
    for (size_t at = 0; at < PATCHES / LANES; at++) {
        const vec patch = (real)(at * LANES) + lane_numbers();
        const real half = (real)0.5;
        block->center_x[at] =
            (x - half + (column_in_grid(patch, PATCHES_ACROSS) + half) * (real)PATCH_WIDTH) * voxel;
        block->center_y[at] =
            (y + half - (row_in_grid(patch, PATCHES_ACROSS) + half) * (real)PATCH_HEIGHT) * voxel;
    }
}

/* rp_voxel_hit, with all that no view changes worked out. */
static void aim_projections(struct block *block, const struct rp_back_projection *task)
{
    const struct rp_scan *scan = task->scan;
    const double z = rp_voxel_z(scan, (double)task->first_slice),
                 column_per_z = scan->tilt_sin / scan->across, row_per_z = -scan->tilt_cos / scan->down;
    block->inverse_sod = scan->inverse_sod * scan->across;
    block->column.axis = 1 + scan->center + (double)scan->margin;
    block->column.per_t = scan->tilt_cos;
    block->column.of_slices = z * column_per_z;
    block->column.last = (real)(1 + task->layout.columns);
    block->row.axis = 1 + scan->middle - (double)task->layout.rows.first;
    block->row.per_t = scan->tilt_sin * scan->across / scan->down;
    block->row.of_slices = z * row_per_z;
    block->row.last = (real)(1 + task->layout.rows.count);
    for (size_t k = 0; k < RP_FOLD_SLICES; k++) {
        block->column.of_slice.each[k] = (real)(-(double)k * scan->thickness * column_per_z);
        block->row.of_slice.each[k] = (real)(-(double)k * scan->thickness * row_per_z);
    }
}

/* The larger distance from 0 of two ends. */
static double farther(double a, double b)
{
    return fmax(fabs(a), fabs(b));
}

/* From bounds, over all views, on how fast a voxel's image moves as the voxel does. */
static void choose_method(struct block *block, const struct rp_back_projection *task, size_t top, size_t left)
{
    const struct rp_scan *scan = task->scan;
    const double x = farther(rp_voxel_x(scan, (double)left),
                             rp_voxel_x(scan, (double)(left + BLOCK_SIDE - 1))),
                 y = farther(rp_voxel_y(scan, (double)top), rp_voxel_y(scan, (double)(top + BLOCK_SIDE - 1))),
                 z = farther(rp_voxel_z(scan, (double)task->first_slice),
                             rp_voxel_z(scan, (double)(task->first_slice + task->slices - 1))),
                 nearness = sqrt(x * x + y * y) * scan->inverse_sod, gain = 1 / (1 - nearness);
    const double radius = hypot(PATCH_WIDTH - 1, PATCH_HEIGHT - 1) / 2 * scan->voxel,
                 sideways = radius * gain * sqrt(1 + gain * gain * nearness * nearness),
                 upward = radius * gain * gain * z * scan->inverse_sod, upright = fabs(scan->tilt_cos),
                 lean = fabs(scan->tilt_sin),
                 columns = (sideways * upright + upward * lean) / scan->across + ROUNDING_SLACK,
                 rows = (upward * upright + sideways * lean) / scan->down + ROUNDING_SLACK,
                 lines = gain * scan->thickness / scan->down * RP_FOLD_SLICES + MOST_STRADDLED + 4;
    block->method = BY_SAMPLES;
    block->column.reach = block->row.reach = 0;
    block->straddled = 0;
    if (gain < 0 || gain > MOST_GAIN || (CAN_PERMUTE && 2 * columns + 1 >= RP_LANES))
        return;
    block->column.reach = (real)columns;
    if (rp_rows_are_slices(scan)) {
        block->method = BY_SLICES;
    } else if (2 * rows <= MOST_STRADDLED) {
        block->method = lean == 0 && lines <= MOST_LINES ? BY_LINES : BY_WINDOWS;
        block->row.reach = (real)rows;
        block->straddled = (int)ceil(2 * rows);
    }
}

/* For each row of a block, which of its voxels are not masked. False if none is. */
static bool find_unmasked(const struct rp_scan *scan, size_t top, size_t left, real *kept)
{
    bool has_some = false;
    for (size_t at = 0; at < (size_t)BLOCK_SIDE * BLOCK_SIDE; at++) {
        const bool is_kept =
            !rp_voxel_is_masked(scan, (int64_t)(top + at / BLOCK_SIDE), (int64_t)(left + at % BLOCK_SIDE));
        kept[at] = is_kept;
        has_some |= is_kept;
    }
    return has_some;
}

static void add_to_volume(const struct block *block, const struct rp_back_projection *task, size_t top,
                          size_t left, const real *kept)
{
    const size_t size = task->scan->size, height = rp_min(BLOCK_SIDE, size - top),
                 width = rp_min(BLOCK_SIDE, size - left);
    for (size_t k = 0; k < task->slices; k++) {
        real square[BLOCK_SIDE][BLOCK_SIDE];
        for (size_t patch = 0; patch < PATCHES; patch++) {
            UNROLL
            for (size_t i = 0; i < PATCH_HEIGHT; i++)
                memcpy(
                    &square[patch / PATCHES_ACROSS * PATCH_HEIGHT + i][patch % PATCHES_ACROSS * PATCH_WIDTH],
                    (const real *)&block->sums[patch][k] + i * PATCH_WIDTH, PATCH_WIDTH * sizeof(real));
        }
        real *to = task->volume + ((task->first_slice + k) * size + top) * size + left;
        for (size_t i = 0; i < height; i++, to += size) {
            for (size_t j = 0; j < width; j += LANES) {
                const vec before = task->is_first ? splat(0) : load_some(to + j, width - j),
                          sum = before + load_unaligned(&square[i][j]);
                store_some(to + j, choose(load_unaligned(kept + i * BLOCK_SIDE + j) > 0, sum, splat(0)),
                           width - j);
            }
        }
    }
}

static void add_views(struct block *block, const struct rp_back_projection *task)
{
    const real *views = task->views + (block->method == BY_SLICES ? task->first_slice * block->pitch : 0);
    for (size_t view = 0; view < task->view_count; view++)
        block->shadows[view] = shadow_of(block, &task->angles[view]);
    for (size_t view = 0; view < task->view_count; view++) {
        const size_t next = rp_min(view + 1, task->view_count - 1);
        add_view(block, views + view * task->layout.values, &block->shadows[view],
                 footprint_of(block, views + next * task->layout.values, &block->shadows[next]));
    }
    rp_checkpoint((double)(task->view_count * PATCHES * (task->slices + 2)) *
                  (block->method == BY_SAMPLES ? 2 * RP_LANES : 3));
}

uint64_t rp_back_project_work_bytes(void)
{
    return sizeof(struct block);
}

void rp_back_project(const struct rp_back_projection *task, size_t top, size_t left, void *work)
{
    real kept[BLOCK_SIDE * BLOCK_SIDE];
    const bool is_seen = find_unmasked(task->scan, top, left, kept);
    if (!is_seen && !task->is_first)
        return;
    struct block *block = work;
    block->slices = task->slices;
    block->pitch = task->layout.pitch;
    for (size_t patch = 0; patch < PATCHES; patch++)
        for (size_t k = 0; k < task->slices; k++)
            block->sums[patch][k] = splat(0);
    place_patches(block, task->scan, top, left);
    aim_projections(block, task);
    choose_method(block, task, top, left);
    if (is_seen)
        add_views(block, task);
    add_to_volume(block, task, top, left, kept);
}
