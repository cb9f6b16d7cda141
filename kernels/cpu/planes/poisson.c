/* A tile has lines in its imaginary parts too, since the cosine transform is linear and real. */
#include "kernels/cpu/planes/poisson.h"

#include "kernels/chain/planes/unwrap2.h"
#include "kernels/cpu/tile/fft.h"
#include "kernels/cpu/tile/shuffle.h"
#include "kernels/cpu/tile/wide.h"

#define TILE_LINES (2 * LANES)
/* A part of a transform has scratch of its own, which is at most as large as so many tiles of lines. */
#define TILES_IN_PART 4
#define MOST_TRANSFORM_PARTS 64
/* The bins of a part of the recurrence fill several cache lines. */
#define PART_BINS ((size_t)64)
#define PART_WIDES (PART_BINS / WIDE_LANES)

struct cosine_tables {
    const struct rp_fft *fft;
    struct factor turns[]; /* exp(-i pi k / 2n) */
};

void rp_poisson_prepare(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const size_t n = rp_poisson_lines(&stage->step->in).length;
    const struct rp_fft *fft = rp_fft_make(program, n, false);
    struct cosine_tables *tables = rp_cpu_program_keep(program, sizeof *tables + n * sizeof *tables->turns);
    if (!tables)
        return;
    tables->fft = fft;
    for (size_t k = 0; k < n; k++)
        tables->turns[k] = rp_fft_root(k, 4 * n);
    stage->tables = tables;
}

uint64_t rp_poisson_parts(const struct rp_form *plane, enum rp_poisson_phase phase)
{
    const struct rp_lines lines = rp_poisson_lines(plane);
    if (phase == POISSON_RECUR)
        return rp_divide_up(lines.length, PART_BINS);
    return rp_min(rp_divide_up(lines.count, TILES_IN_PART * TILE_LINES), MOST_TRANSFORM_PARTS);
}

/* Of each of a part's two buffers: enough for Bluestein's convolution. */
static size_t buffer_points(const struct rp_form *plane)
{
    return rp_quick_transform_length(2 * rp_poisson_lines(plane).length - 1);
}

uint64_t rp_poisson_scratch_bytes(const struct rp_form *plane)
{
    return rp_poisson_parts(plane, POISSON_TRANSFORM) * 2 * buffer_points(plane) * sizeof(cvec);
}

/* A line's samples from j on. Those past its end, or past the last line, are 0. */
INLINE vec load_from_line(const struct rp_lines *lines, const real *plane, size_t line, size_t j)
{
    vec v = splat(0);
    if (line >= lines->count || j >= lines->length)
        return v;
    const real *from = plane + line * lines->pitch + j * lines->stride;
    if (lines->stride == 1)
        return load_some(from, lines->length - j);
    for (size_t lane = 0; lane < rp_min(LANES, lines->length - j); lane++)
        lanes_of(&v)[lane] = from[lane * lines->stride];
    return v;
}

INLINE void store_in_line(const struct rp_lines *lines, real *plane, size_t line, size_t j, vec v)
{
    if (line >= lines->count || j >= lines->length)
        return;
    real *to = plane + line * lines->pitch + j * lines->stride;
    if (lines->stride == 1)
        store_some(to, v, lines->length - j);
    else
        for (size_t lane = 0; lane < rp_min(LANES, lines->length - j); lane++)
            to[lane * lines->stride] = lanes_of(&v)[lane];
}

static void load_line_tile(struct rp_lines lines, const real *plane, size_t first, cvec *tile)
{
    for (size_t half = 0; half < 2; half++) {
        for (size_t j = 0; j < lines.length; j += LANES) {
            vec square[LANES];
            for (size_t lane = 0; lane < LANES; lane++)
                square[lane] = load_from_line(&lines, plane, first + half * LANES + lane, j);
            transpose(square);
            for (size_t at = 0; at < rp_min(LANES, lines.length - j); at++)
                ((vec *)tile)[2 * (j + at) + half] = square[at];
        }
    }
}

static void store_line_tile(struct rp_lines lines, real *plane, size_t first, const cvec *tile)
{
    for (size_t half = 0; half < 2; half++) {
        for (size_t j = 0; j < lines.length; j += LANES) {
            vec square[LANES];
            for (size_t at = 0; at < LANES; at++)
                square[at] = ((const vec *)tile)[2 * rp_min(j + at, lines.length - 1) + half];
            transpose(square);
            for (size_t lane = 0; lane < LANES; lane++)
                store_in_line(&lines, plane, first + half * LANES + lane, j, square[lane]);
        }
    }
}

static struct factor turned_back(struct factor turn)
{
    return (struct factor){turn.re, -turn.im};
}

/* It leaves twice the sums of cosines. */
static void cosine_transform(const struct cosine_tables *tables, cvec *tile, cvec *points)
{
    const struct rp_fft *fft = tables->fft;
    const unsigned n = (unsigned)fft->length;
    for (unsigned place = 0; place < n; place++)
        points[place] = tile[rp_cosine_sample(place, n)];
    rp_fft_run(fft, points, tile);
    for (unsigned k = 0; k < n; k++)
        tile[k] = plus(times(points[fft->places[k]], tables->turns[k]),
                       times(points[fft->places[k ? n - k : 0]], turned_back(tables->turns[k])));
}

static void inverse_cosine_transform(const struct cosine_tables *tables, cvec *tile, cvec *points)
{
    const struct rp_fft *fft = tables->fft;
    const unsigned n = (unsigned)fft->length;
    points[0] = tile[0];
    for (unsigned k = 1; k < n; k++)
        points[k] = times((cvec){tile[k].re + tile[n - k].im, tile[k].im - tile[n - k].re},
                          turned_back(tables->turns[k]));
    rp_fft_run(fft, points, tile);
    for (unsigned j = 0; j < n; j++)
        tile[j] = scaled(points[fft->places[rp_inverse_cosine_place(j, n)]], splat((real)(0.5 / n)));
}

union part_bins {
    double each[PART_BINS];
    wide wides[PART_WIDES];
};

/* Takes one line's bins through state = given + pole * state, and stores the state if `to` is not NULL. */
INLINE void recur_once(const struct rp_lines *lines, const real *from, real *to, size_t line, size_t first,
                       const wide *poles, wide *states, bool scales_result)
{
    for (size_t k = 0; k < PART_BINS && first + k < lines->length; k += LANES) {
        vec bins = load_from_line(lines, from, line, first + k);
        UNROLL
        for (size_t at = 0; at < WIDES_PER_COLUMN; at++) {
            const size_t own = k / WIDE_LANES + at;
            states[own] = load_wide(&bins, at) + poles[own] * states[own];
            store_wide(&bins, at, scales_result ? poles[own] * states[own] : states[own]);
        }
        if (to)
            store_in_line(lines, to, line, first + k, bins);
    }
    rp_checkpoint(PART_BINS);
}

static void recur_across_lines(struct rp_lines lines, real *spectrum, size_t first)
{
    const size_t count = rp_min(PART_BINS, lines.length - first);
    struct rp_poisson_bin bins[PART_BINS];
    union part_bins poles = {0}, states = {0}, from_end = {0};
    for (size_t k = 0; k < count; k++) {
        bins[k] = rp_poisson_bin_of(first + k, lines);
        poles.each[k] = bins[k].pole;
    }
    for (size_t line = 0; line < lines.count; line++) {
        recur_once(&lines, spectrum, NULL, lines.count - 1 - line, first, poles.wides, states.wides, false);
        recur_once(&lines, spectrum, NULL, line, first, poles.wides, from_end.wides, false);
    }

    for (size_t k = 0; k < count; k++)
        states.each[k] = bins[k].near * states.each[k] + bins[k].far * from_end.each[k];
    for (size_t line = 0; line < lines.count; line++)
        recur_once(&lines, spectrum, spectrum, line, first, poles.wides, states.wides, false);

    /* On the way back, the state is x / pole. */
    for (size_t k = 0; k < count; k++)
        states.each[k] *= bins[k].last / bins[k].pole;
    for (size_t line = lines.count; line-- > 0;)
        recur_once(&lines, spectrum, spectrum, line, first, poles.wides, states.wides, true);
}

void rp_poisson_run(const struct rp_plane_part *part, enum rp_poisson_phase phase, const real *source,
                    real *solution, void *scratch)
{
    const struct rp_form *plane = &part->stage->step->in;
    const struct rp_lines lines = rp_poisson_lines(plane);
    if (phase == POISSON_RECUR) {
        recur_across_lines(lines, solution, part->index * PART_BINS);
        return;
    }
    const bool is_inverse = phase == POISSON_INVERT;
    const size_t room = buffer_points(plane), jump = rp_poisson_parts(plane, phase) * TILE_LINES;
    cvec *tile = (cvec *)scratch + part->index * 2 * room;
    for (size_t first = part->index * TILE_LINES; first < lines.count; first += jump) {
        load_line_tile(lines, is_inverse ? solution : source, first, tile);
        (is_inverse ? inverse_cosine_transform : cosine_transform)(part->stage->tables, tile, tile + room);
        store_line_tile(lines, solution, first, tile);
        rp_checkpoint((double)(lines.length * TILE_LINES));
    }
}
