/* A stencil is a delay line. A row's result is known once the last row under its taps has come, so the tile
 * that leaves holds earlier rows than the one that came in. No row is read twice, which makes it right in
 * place. */
#include "kernels/cpu/across.h"

static int64_t delay_of(const struct rp_stencil *stencil)
{
    return stencil->count - 1 - stencil->origin;
}

#if RP_LANES > 1

/* Each value of the row has a line of vectors: its last few tiles, and then this one. */
static size_t line_length(const struct rp_stencil *stencil)
{
    return rp_divide_up(stencil->count - 1, LANES) + 1;
}

uint64_t rp_stencil_carried(const struct rp_step *step, uint64_t rows)
{
    return rp_form_values(&step->in) * line_length(&step->stencil);
}

/* Of a line whose lanes are the rows from `first` on, sets those past the array's ends. */
static void pad_line(real *line, int64_t lanes, int64_t first, struct rp_rows held, bool nearest)
{
    const int64_t begin = held.begin - first, end = held.end - first;
    for (int64_t lane = 0; lane < begin && begin < lanes; lane++)
        line[lane] = nearest ? line[begin] : 0;
    for (int64_t lane = end > 1 ? end : 1; lane < lanes; lane++)
        line[lane] = nearest ? line[lane - 1] : 0;
}

static void take_in(const struct rp_step *step, const struct rp_tile *tile, struct rp_rows wanted)
{
    const size_t values = rp_form_values(&step->in), length = line_length(&step->stencil);
    const vec *x = tile->data;
    vec *lines = tile->carried;
    for (size_t age = 0; age + 2 < length; age++)
        for (size_t j = 0; j < values; j++)
            lines[j * length + age] = lines[j * length + age + 1];
    vec *newest = lines + length - 1, *before = length > 1 ? newest - 1 : newest;
    UNROLL_BY_FOUR
    for (size_t j = 0; j < values; j++) {
        before[j * length] = newest[j * length];
        newest[j * length] = x[j];
    }

    const int64_t lanes = (int64_t)(length * LANES), end = tile->first + RP_LANES;
    if (tile->first <= tile->held.begin || end > tile->held.end)
        for (size_t j = 0; j < values; j++)
            pad_line(lanes_of(lines + j * length), lanes, end - lanes, tile->held, step->stencil.nearest);
}

/* A tap reads the line at its own lane. */
static void give_out(const struct rp_step *step, struct rp_tile *tile)
{
    const struct rp_stencil *stencil = &step->stencil;
    const size_t values = rp_form_values(&step->in), pitch = line_length(stencil) * LANES;
    const real *lines = lanes_of(tile->carried) + (pitch - LANES) - (stencil->count - 1);
    vec *x = tile->data;
    const real first = (real)stencil->taps[0];
    UNROLL_BY_FOUR
    for (size_t j = 0; j < values; j++)
        x[j] = load_unaligned(lines + j * pitch) * first;
    for (size_t t = 1; t < stencil->count; t++) {
        const real tap = (real)stencil->taps[t];
        UNROLL_BY_FOUR
        for (size_t j = 0; j < values; j++)
            x[j] += load_unaligned(lines + j * pitch + t) * tap;
    }
}

#else

/* One lane serves rows too long to keep many of. So it keeps sums, in a ring, and only those that are wanted.
 */
uint64_t rp_stencil_carried(const struct rp_step *step, uint64_t rows)
{
    return rp_form_values(&step->in) * rp_min(step->stencil.count, rows);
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
    const int64_t delay = delay_of(&step->stencil);
    const struct rp_rows wanted = {tile->wanted.begin + step->stencil.origin, tile->wanted.end - delay};
    if (overlaps(tile->wanted, tile->first, RP_LANES))
        take_in(step, tile, wanted);
    tile->first -= delay;
    tile->wanted = wanted;
    if (is_wanted(tile))
        give_out(step, tile);
    tile->carried += rp_stencil_carried(step, (uint64_t)(wanted.end - wanted.begin));
}

const struct rp_operation OPERATION(stencil) = {.run = stencil, .sees_every_tile = true};
