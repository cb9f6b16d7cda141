/* A stencil is a delay line. A row's result is known once the last row under its taps has come, so the tile
 * that leaves holds earlier rows than the one that came in. No row is read twice, which makes it right in
 * place. */
#include "kernels/cpu/planes/planes.h"

#if RP_LANES > 1

#define TAPS_IN_A_PASS 8

/* The line holds the last few tiles, and then this one. */
static size_t tiles_in_line(const struct rp_stencil *stencil)
{
    return rp_divide_up(stencil->count - 1, LANES) + 1;
}

static uint64_t stencil_carried(const struct rp_step *step, uint64_t rows)
{
    return rp_form_values(&step->in) * tiles_in_line(&step->stencil);
}

/* Flat tiles follow one another. Others are interleaved, so that each vector's rows run on into the next
 * tile's. Either way a tap is one unaligned load. The pitches count reals. */
struct delay_line {
    real *start;
    size_t values, tiles;
    size_t vector_pitch, value_pitch, row_pitch;
};

static struct delay_line line_of(const struct rp_step *step, const struct rp_tile *tile)
{
    const size_t values = rp_form_values(&step->in), tiles = tiles_in_line(&step->stencil);
    return tile->is_flat
               ? (struct delay_line){lanes_of(tile->carried), values, tiles, LANES, 1, values}
               : (struct delay_line){lanes_of(tile->carried), values, tiles, tiles * LANES, tiles * LANES, 1};
}

static void pad_row(const struct delay_line *line, int64_t row, int64_t source, bool nearest)
{
    for (real *value = line->start; value < line->start + line->values * line->value_pitch;
         value += line->value_pitch)
        value[row * line->row_pitch] = nearest ? value[source * line->row_pitch] : 0;
}

/* Sets the rows past the array's ends. */
static void pad_line(const struct delay_line *line, const struct rp_tile *tile, bool nearest)
{
    const int64_t rows = (int64_t)(line->tiles * LANES), first = tile->first + RP_LANES - rows;
    const int64_t begin = tile->held.begin - first, end = tile->held.end - first;
    if (overlaps((struct rp_rows){tile->first, tile->first + RP_LANES}, tile->held.begin, 1))
        for (int64_t row = 0; row < begin; row++)
            pad_row(line, row, begin, nearest);
    for (int64_t row = rows - RP_LANES; row < rows; row++)
        if (row >= end && row > 0)
            pad_row(line, row, row - 1, nearest);
}

INLINE void copy_tile(const struct delay_line *line, real *to, const real *from, size_t from_pitch)
{
    const size_t values = line->values, to_pitch = line->vector_pitch;
    UNROLL_BY_FOUR
    for (size_t j = 0; j < values; j++)
        *(vec *)(to + j * to_pitch) = *(const vec *)(from + j * from_pitch);
}

static void take_in(const struct rp_step *step, const struct rp_tile *tile, struct rp_rows wanted)
{
    const struct delay_line line = line_of(step, tile);
    const size_t tile_pitch = LANES * line.row_pitch;
    real *newest = line.start + (line.tiles - 1) * tile_pitch;
    if (tile->is_flat) {
        /* Its rows are apart, so only those that a tap will reach need move along. */
        const size_t reached = (step->stencil.count - 1) * line.row_pitch;
        memmove(newest - reached, newest + tile_pitch - reached, reached * sizeof(real));
    } else {
        for (real *older = line.start; older < newest; older += tile_pitch)
            copy_tile(&line, older, older + tile_pitch, line.vector_pitch);
    }
    copy_tile(&line, newest, lanes_of(tile->data), LANES);
    pad_line(&line, tile, step->stencil.nearest);
}

/* Adds up `count` taps from `first` on, in one pass. */
INLINE void add_taps(const struct delay_line *line, const struct rp_stencil *stencil, size_t first,
                     size_t count, vec *x)
{
    const size_t values = line->values, vector_pitch = line->vector_pitch, row_pitch = line->row_pitch;
    const real *from = line->start + ((line->tiles - 1) * LANES - (stencil->count - 1) + first) * row_pitch;
    real taps[TAPS_IN_A_PASS];
    UNROLL
    for (size_t t = 0; t < count; t++)
        taps[t] = (real)stencil->taps[first + t];
    for (size_t j = 0; j < values; j++) {
        vec sum = first ? x[j] : splat(0);
        UNROLL
        for (size_t t = 0; t < count; t++)
            sum += load_unaligned(from + j * vector_pitch + t * row_pitch) * taps[t];
        x[j] = sum;
    }
}

static void give_out(const struct rp_step *step, struct rp_tile *tile)
{
    const struct delay_line line = line_of(step, tile);
    const struct rp_stencil *stencil = &step->stencil;
    size_t t = 0;
    for (; t + TAPS_IN_A_PASS <= stencil->count; t += TAPS_IN_A_PASS)
        add_taps(&line, stencil, t, TAPS_IN_A_PASS, tile->data);
    for (; t + 2 <= stencil->count; t += 2)
        add_taps(&line, stencil, t, 2, tile->data);
    if (t < stencil->count)
        add_taps(&line, stencil, t, 1, tile->data);
}

#else

/* One lane serves rows too long to keep many of. So it keeps sums, in a ring, and only those that
 * are wanted. */
static uint64_t stencil_carried(const struct rp_step *step, uint64_t rows)
{
    const uint64_t values = rp_form_values(&step->in) * rp_min(step->stencil.count, rows);
    return rp_round_up(values, 2); /* a total's doubles may follow */
}

static vec *sums_of(const struct rp_step *step, const struct rp_tile *tile, struct rp_rows wanted,
                    int64_t row)
{
    return tile->carried + (uint64_t)(row - wanted.begin) % step->stencil.count * rp_form_values(&step->in);
}

static void take_in(const struct rp_step *step, const struct rp_tile *tile, struct rp_rows wanted)
{
    const struct rp_stencil *stencil = &step->stencil;
    const size_t values = rp_form_values(&step->in);
    const int64_t row = tile->first;
    const vec *x = tile->data;
    for (unsigned own = 0; own < stencil->count && overlaps(tile->held, row, 1); own++) {
        const int64_t target = row + stencil->origin - own;
        if (!overlaps(wanted, target, 1) || !overlaps(tile->held, target, 1))
            continue;
        /* A row at an end of the array stands under the taps beyond it too. */
        const unsigned from = stencil->nearest && row == tile->held.begin ? 0 : own;
        const unsigned to = stencil->nearest && row == tile->held.end - 1 ? stencil->count : own + 1;
        vec *sums = sums_of(step, tile, wanted, target);
        for (unsigned t = from; t < to; t++) {
            const real tap = (real)stencil->taps[t];
            for (size_t j = 0; j < values; j++)
                sums[j] += x[j] * tap;
        }
    }
}

static void give_out(const struct rp_step *step, struct rp_tile *tile)
{
    vec *sums = sums_of(step, tile, tile->wanted, tile->first);
    memcpy(tile->data, sums, rp_form_values(&step->in) * sizeof *sums);
    memset(sums, 0, rp_form_values(&step->in) * sizeof *sums);
}

#endif

static void stencil(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const int64_t delay = step->stencil.count - 1 - step->stencil.origin;
    const struct rp_rows wanted = {tile->wanted.begin + step->stencil.origin, tile->wanted.end - delay};
    if (overlaps(tile->wanted, tile->first, RP_LANES))
        take_in(step, tile, wanted);
    tile->first -= delay;
    tile->wanted = wanted;
    if (is_wanted(tile))
        give_out(step, tile);
    tile->carried += stencil_carried(step, (uint64_t)(wanted.end - wanted.begin));
}

/* Planes lie whole in memory, so they need no delay line. */
static void stencil_of_planes(const struct rp_plane_part *part)
{
    const struct rp_stencil *stencil = &part->stage->step->stencil;
    const int64_t pitch = (int64_t)rp_form_values(&part->stage->step->in);
    const int64_t lowest = -(int64_t)part->planes_before, highest = (int64_t)part->planes_after;
    const real *in = (const real *)part->in + part->index * PART_VALUES, *sources[RP_MAX_TAPS];
    real *out = (real *)part->out + part->index * PART_VALUES, taps[RP_MAX_TAPS];
    size_t count = 0;
    for (unsigned t = 0; t < stencil->count; t++) {
        const int64_t plane = (int64_t)t - stencil->origin, nearest_plane = plane < lowest    ? lowest
                                                                            : plane > highest ? highest
                                                                                              : plane;
        sources[count] = in + nearest_plane * pitch;
        taps[count] = (real)stencil->taps[t];
        count += stencil->nearest || plane == nearest_plane;
    }
    for (size_t j = 0, values = values_in_part(part); j < values; j += LANES) {
        vec sum = splat(0);
        for (size_t t = 0; t < count; t++)
            sum += load_some(sources[t] + j, values - j) * taps[t];
        store_some(out + j, sum, values - j);
    }
}

const struct rp_cpu_kernel KERNEL(stencil) = {.run = stencil,
                                              .carried = stencil_carried,
                                              .delays_rows = true,
                                              .parts = parts_by_values,
                                              .run_part = stencil_of_planes};
