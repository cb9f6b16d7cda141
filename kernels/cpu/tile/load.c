#include "kernels/cpu/tile/load.h"

#include <assert.h>

#include "kernels/cpu/tile/convert.h"
#include "kernels/cpu/tile/shuffle.h"

/* Of each frame, in a strip. */
#define STRIP_WIDTH (4 * CACHE_LINE)
/* The rows of a larger tile are long enough for the processor to follow by itself. */
#define MOST_BETWEEN_STEPS (64 * RP_KIB)
/* And one larger than this would push the tile at hand out of the cache. */
#define MOST_AHEAD_BYTES (384 * RP_KIB)

/* Copies the start of every frame, for this tile and the next few. A tile reads less than a cache line of
 * each frame, and when frames lie a power of two apart the rest is evicted before the next tile comes
 * for it. */
static void fill_strip(struct rp_loader *loader, uint64_t first, const char *from, size_t pitch,
                       uint64_t available)
{
    const size_t rows = STRIP_WIDTH / loader->sample_size, frames = loader->slice->count;
    for (size_t j = 0; j < frames; j++)
        memcpy(loader->strip + j * STRIP_WIDTH, from + j * pitch, STRIP_WIDTH);
    loader->strip_first = first;
    loader->strip_end = first + rows;
    if (available >= 2 * rows)
        loader->ahead = (struct rp_lookahead){from + STRIP_WIDTH, STRIP_WIDTH, pitch, frames,
                                              rp_divide_up(frames, rows / LANES * loader->steps)};
}

/* Frame-major: the rows lie side by side, so each column is a vector already. */
static void load_frames(struct rp_loader *loader, uint64_t first, struct rp_row_place place, vec *data)
{
    const struct rp_slice *slice = loader->slice;
    const char *from =
        (const char *)loader->view->data + (place.offset + slice->first * place.stride) * loader->sample_size;
    size_t pitch = slice->stride * place.stride * loader->sample_size;

    const uint64_t available = rp_min(place.neighbours, loader->end - first);
    if (loader->strip && first >= loader->strip_end && available * loader->sample_size >= STRIP_WIDTH &&
        slice->count <= RP_CPU_STRIP_BYTES / STRIP_WIDTH)
        fill_strip(loader, first, from, pitch, available);
    if (first < loader->strip_end) {
        from = loader->strip + (first - loader->strip_first) * loader->sample_size;
        pitch = STRIP_WIDTH;
    }

    if (LANES == 1 && loader->value_type == NATIVE_TYPE && pitch == loader->sample_size) {
        memcpy(data, from, slice->count * pitch);
        return;
    }
    for (size_t part = 0; part < loader->parts; part++)
        convert(loader->value_type, from + part * LANES * loader->value_size, pitch, data + part,
                loader->parts, slice->count);
    if (loader->parts == 2) {
        cvec *z = (cvec *)data;
        for (size_t j = 0; j < slice->count; j++)
            z[j] = split_parts(z[j].re, z[j].im);
    }
}

/* Of row-major input, given where this tile's first loaded sample lies. */
static void ask_for_next_rows(struct rp_loader *loader, uint64_t first, const char *start)
{
    const size_t bytes = loader->slice->count * loader->sample_size,
                 pitch = row_pitch(&loader->view->span, loader->lines) * loader->sample_size;
    if (first + 2 * LANES > loader->end || LANES * bytes > MOST_AHEAD_BYTES)
        return;
    const char *next = start + LANES * pitch;
    const size_t lines = rp_divide_up(LANES * bytes, CACHE_LINE);
    const size_t between_steps = lines - rp_min(lines, loader->prefetched_lines);
    const bool is_short = LANES * bytes <= MOST_BETWEEN_STEPS;
    if (bytes == pitch)
        loader->ahead = (struct rp_lookahead){next, CACHE_LINE, CACHE_LINE, lines,
                                              is_short ? rp_divide_up(between_steps, loader->steps) : 0};
    else if (is_short)
        loader->ahead = (struct rp_lookahead){next, bytes, pitch, LANES, rp_divide_up(LANES, loader->steps)};
}

/* Row-major: takes squares of LANES rows by LANES values, and transposes them. The last may overlap
 * its neighbour. */
static void load_rows(struct rp_loader *loader, uint64_t first, size_t rows, struct rp_row_place place,
                      vec *data)
{
    const size_t values = loader->slice->count * loader->parts,
                 pitch = row_pitch(&loader->view->span, loader->lines) * loader->sample_size;
    const size_t size = loader->value_size;
    const char *start =
        (const char *)loader->view->data + (place.offset + loader->slice->first) * loader->sample_size;
    const bool is_plain = loader->value_type == NATIVE_TYPE && rows == LANES;

    for (size_t next = 0; next < values; next += LANES) {
        const size_t j = rp_min(next, values - LANES);
        const char *from = start + j * size;
        if (!is_plain) {
            convert(loader->value_type, from, pitch, data + j, 1, rows);
            for (size_t lane = rows; lane < LANES; lane++)
                data[j + lane] = data[j];
        }
        const char *natives = is_plain ? from : (const char *)(data + j);
        const size_t native_pitch = is_plain ? pitch : sizeof(vec);
        vec square[LANES];
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++)
            square[lane] = load_unaligned(natives + lane * native_pitch);
        transpose(square);
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++)
            data[j + lane] = square[lane];
    }
    ask_for_next_rows(loader, first, start);
}

void rp_load_values(enum rp_type type, const void *from, size_t stride, size_t count, real *to)
{
    const size_t size = rp_type_size(type);
    if (stride == 1 && type == NATIVE_TYPE) {
        memcpy(to, from, count * size);
        return;
    }
    size_t done = stride == 1 ? count - count % LANES : 0;
    convert(type, from, LANES * size, to, 1, done / LANES);
    for (; done < count; done += LANES) {
        const size_t some = rp_min(LANES, count - done);
        char packed[LANES * sizeof(double)] = {0};
        vec values = {0};
        for (size_t j = 0; j < some; j++)
            memcpy(packed + j * size, (const char *)from + (done + j) * stride * size, size);
        convert(type, packed, 0, &values, 0, 1);
        memcpy(to + done, &values, some * sizeof(real));
    }
}

/* A pass stops at its run's end, since in place the item after that may be another thread's to write. */
static uint64_t readable_rows(const struct rp_loader *loader, const struct rp_view *view)
{
    return loader->stops_at_end && view == loader->view ? loader->end : rows_in(view, loader->lines);
}

static bool holds_any(const struct rp_loader *loader, const struct rp_view *view, int64_t first)
{
    return view->span.count &&
           overlaps((struct rp_rows){0, (int64_t)readable_rows(loader, view)}, first, RP_LANES);
}

/* For a flat tile: converts those of its rows that lie in a view. `first` counts the view's rows. */
static void load_flat(struct rp_loader *loader, const struct rp_view *view, int64_t first, vec *data)
{
    if (!holds_any(loader, view, first))
        return;
    const size_t skipped = first < 0 ? (size_t)-first : 0, length = loader->slice->count;
    const uint64_t start = (uint64_t)first + skipped,
                   rows = rp_min(LANES - skipped, readable_rows(loader, view) - start);
    const bool is_one_run = is_row_major(&view->span, loader->lines) &&
                            row_pitch(&view->span, loader->lines) == length &&
                            are_evenly_spaced(&view->span, loader->lines, start, rows);
    for (uint64_t row = 0, run = is_one_run ? rows : 1; row < rows; row += run) {
        const struct rp_row_place place = locate_row(&view->span, loader->lines, start + row);
        const char *from = (const char *)view->data + place.offset * loader->value_size;
        rp_load_values(loader->value_type, from, place.stride, run * length,
                       lanes_of(data) + (skipped + row) * length);
        if (row == 0 && view == loader->view)
            ask_for_next_rows(loader, start, from);
    }
}

/* One value of every lane's row, and how far the next column's is. */
struct cursors {
    const char *at[LANES];
    size_t pitch[LANES];
};

/* Points lanes at those of the tile's rows that lie in a view. `first` counts the view's rows. */
static void aim(struct cursors *cursors, const struct rp_loader *loader, const struct rp_view *view,
                int64_t first)
{
    if (!holds_any(loader, view, first))
        return;
    const size_t skipped = first < 0 ? (size_t)-first : 0;
    const uint64_t row = (uint64_t)first + skipped;
    struct rp_row_place places[LANES];
    locate_lanes(&view->span, loader->lines, row, rp_min(LANES - skipped, readable_rows(loader, view) - row),
                 places);
    for (size_t lane = cursors->at[0] ? skipped : 0; lane < LANES; lane++) {
        const struct rp_row_place place = places[lane > skipped ? lane - skipped : 0];
        const uint64_t offset = place.offset + loader->slice->first * place.stride;
        cursors->at[lane] = (const char *)view->data + offset * loader->sample_size;
        cursors->pitch[lane] = loader->slice->stride * place.stride * loader->sample_size;
    }
}

static struct cursors cursors_of(const struct rp_loader *loader, int64_t first)
{
    struct cursors cursors = {0};
    aim(&cursors, loader, loader->before, first + (int64_t)rows_in(loader->before, loader->lines));
    aim(&cursors, loader, loader->view, first);
    aim(&cursors, loader, loader->after, first - (int64_t)rows_in(loader->view, loader->lines));
    assert(cursors.at[0] && "the tile has no row that is held");
    return cursors;
}

INLINE void pack(char *to, const struct cursors *cursors, size_t first, size_t count, size_t size)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t pitch = cursors->pitch[lane];
        const char *from = cursors->at[lane] + first * pitch;
        for (size_t j = 0; j < count; j++)
            memcpy(to + (j * LANES + lane) * size, from + j * pitch, size);
    }
}

/* Any other layout: packs a few columns at a time as frames. */
static void load_scattered(const struct rp_loader *loader, const struct cursors *cursors, vec *to)
{
    enum { COLUMNS = 32 };
    char frames[COLUMNS * LANES * sizeof(double)];
    for (size_t j = 0; j < loader->slice->count; j += COLUMNS) {
        const size_t count = rp_min(COLUMNS, loader->slice->count - j);
        if (loader->value_size == 1)
            pack(frames, cursors, j, count, 1);
        else if (loader->value_size == 2)
            pack(frames, cursors, j, count, 2);
        else if (loader->value_size == 4)
            pack(frames, cursors, j, count, 4);
        else
            pack(frames, cursors, j, count, 8);
        convert(loader->value_type, frames, LANES * loader->value_size, to + j * loader->parts, loader->parts,
                count);
    }
}

/* Of the types that are wider than single precision. */
INLINE double wide_value(enum rp_type type, const void *at)
{
    switch (type) {
    case RP_I32:
        return *(const int32_t *)at;
    case RP_U32:
        return *(const uint32_t *)at;
    case RP_I64:
        return (double)*(const int64_t *)at;
    case RP_U64:
        return (double)*(const uint64_t *)at;
    default:
        return *(const double *)at;
    }
}

static void load_rebased(const struct rp_loader *loader, const struct cursors *cursors, vec *to)
{
    const enum rp_type type = loader->value_type;
    double bases[LANES];
    for (size_t lane = 0; lane < LANES; lane++)
        bases[lane] = wide_value(type, cursors->at[lane]);
    for (size_t j = 0; j < loader->slice->count; j++, to += loader->parts)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes_of(to)[lane] =
                (real)(wide_value(type, cursors->at[lane] + j * cursors->pitch[lane]) - bases[lane]);
}

static struct rp_loader plain_loader(const struct rp_view *view, enum rp_type type,
                                     const struct rp_slice *slice)
{
    static const struct rp_view empty;
    const size_t parts = rp_type_is_complex(type) ? 2 : 1, size = rp_type_size(type);
    return (struct rp_loader){
        .before = &empty,
        .view = view,
        .after = &empty,
        .slice = slice,
        .value_type = type == RP_C64    ? RP_F32
                      : type == RP_C128 ? RP_F64
                                        : type,
        .parts = parts,
        .value_size = size / parts,
        .sample_size = size,
        .steps = 1,
    };
}

struct rp_loader rp_loader_of(const struct rp_tile *tile, void *strip)
{
    const struct rp_chunk *chunk = tile->chunk;
    const struct rp_plan *plan = chunk->program->plan;
    struct rp_loader loader = plain_loader(&chunk->input, plan->load.type, &plan->load.slice);
    loader.before = &chunk->before;
    loader.after = &chunk->after;
    const struct rp_pass_chunk *in_pass = rp_pass_chunk_of(chunk);
    loader.lines = in_pass ? &rp_cpu_program_of(chunk)->pass->from : NULL;
    loader.view_first = (in_pass ? (int64_t)in_pass->input_first : tile->held.begin) +
                        (int64_t)rows_in(&chunk->before, loader.lines);
    loader.rebase = plan->load.rebase;
    loader.is_flat = tile->is_flat;
    loader.end =
        rp_min((uint64_t)(tile->wanted.end - loader.view_first), rows_in(&chunk->input, loader.lines));
    loader.stops_at_end = in_pass;
    loader.steps = rp_max(plan->step_count, 1);
    loader.prefetched_lines = rp_cpu_program_of(chunk)->prefetched * sizeof(vec) / CACHE_LINE;
    loader.strip = strip;
    return loader;
}

/* False where the tile's rows lie in no way that is quick. */
static bool load_quickly(struct rp_loader *loader, uint64_t first, vec *to)
{
    const struct rp_span *span = &loader->view->span;
    const uint64_t held = readable_rows(loader, loader->view);
    if (loader->rebase || (first + LANES > held && loader->after->span.count))
        return false;
    const size_t rows = rp_min(LANES, held - first);
    const struct rp_row_place place = locate_row(span, loader->lines, first);
    if (place.neighbours >= LANES && rows == LANES)
        load_frames(loader, first, place, to);
    else if (is_row_major(span, loader->lines) && are_evenly_spaced(span, loader->lines, first, rows) &&
             loader->slice->stride == 1 && loader->slice->count * loader->parts >= LANES)
        load_rows(loader, first, rows, place, to);
    else
        return false;
    return true;
}

void rp_loader_fill(struct rp_loader *loader, int64_t first, vec *to)
{
    first -= loader->view_first;
    if (loader->is_flat) {
        load_flat(loader, loader->before, first + (int64_t)rows_in(loader->before, loader->lines), to);
        load_flat(loader, loader->view, first, to);
        load_flat(loader, loader->after, first - (int64_t)rows_in(loader->view, loader->lines), to);
        return;
    }
    if (first >= 0 && load_quickly(loader, (uint64_t)first, to))
        return;
    struct cursors cursors = cursors_of(loader, first);
    for (size_t part = 0; part < loader->parts; part++) {
        (loader->rebase ? load_rebased : load_scattered)(loader, &cursors, to + part);
        for (size_t lane = 0; lane < LANES; lane++)
            cursors.at[lane] += loader->value_size;
    }
}

static struct rp_loader operand_loader(const struct rp_tile *tile, const struct rp_use *use,
                                       const struct rp_slice *whole)
{
    const struct rp_chunk *chunk = tile->chunk;
    struct rp_loader loader = plain_loader(&chunk->operands[use->index].streamed,
                                           chunk->program->plan->operands[use->index].type, whole);
    const struct rp_pass *pass = rp_cpu_program_of(chunk)->pass;
    loader.lines = pass ? &pass->operands[use->index].lines : NULL;
    loader.view_first = tile->held.begin;
    loader.is_flat = tile->is_flat;
    return loader;
}

void rp_load_streamed(const struct rp_tile *tile, const struct rp_use *use, vec *to)
{
    const struct rp_slice whole = {0, 1, use->length};
    struct rp_loader loader = operand_loader(tile, use, &whole);
    rp_loader_fill(&loader, tile->first, to);
}

void rp_load_streamed_doubles(const struct rp_tile *tile, const struct rp_use *use, size_t columns, void *to)
{
    const struct rp_slice whole = {0, 1, use->length};
    const struct rp_loader loader = operand_loader(tile, use, &whole);
    const struct cursors cursors = cursors_of(&loader, tile->first - loader.view_first);
    double *next = to;
    for (size_t j = 0; j < columns; j++)
        for (size_t lane = 0; lane < LANES; lane++)
            *next++ = wide_value(loader.value_type,
                                 cursors.at[lane] + (use->length > 1 ? j : 0) * cursors.pitch[lane]);
}
