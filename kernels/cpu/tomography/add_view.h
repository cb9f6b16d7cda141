/* The inner loops of back projection, which add one view to a block. A patch's voxels fall so close together
 * on the view that one load holds the samples of them all, and a permutation hands those out: there is no
 * gather. */
#pragma once

#include "kernels/cpu/tomography/voxel_block.h"

typedef VECTOR_OF(int32_t) indices;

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
