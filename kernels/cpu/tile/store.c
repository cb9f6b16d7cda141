#include "kernels/cpu/tile/store.h"

#include "kernels/cpu/tile/shuffle.h"

/* A smaller result may as well stay in the cache for its reader. */
#define LEAST_BYPASSING_CHUNK (512 * RP_KIB)
/* A smaller tile is mostly ends of cache lines, and a larger one would be transposed outside the cache. */
#define LEAST_BYPASSING_TILE RP_KIB
#define MOST_BYPASSING_TILE (128 * RP_KIB)

/* A packed result is about to be sent, and the lines of one in place have just been read. */
bool rp_store_bypasses_cache(const struct rp_chunk *chunk)
{
    const uint64_t values = rp_form_values(&chunk->program->plan->result), tile_bytes = values * sizeof(vec);
    const struct rp_pass_chunk *in_pass = rp_pass_chunk_of(chunk);
    return tile_bytes >= LEAST_BYPASSING_TILE && tile_bytes <= MOST_BYPASSING_TILE &&
           chunk->count * values * sizeof(real) >= LEAST_BYPASSING_CHUNK && !chunk->result.span.packed &&
           (in_pass ? in_pass->may_bypass_cache : !rp_chunk_is_in_place(chunk));
}

static void copy_past_cache(real *to, const real *from, size_t count)
{
    size_t done = 0;
#ifdef INTRINSIC
    const size_t line = CACHE_LINE / sizeof(real);
    done = rp_min(count, -(uintptr_t)to % CACHE_LINE / sizeof(real));
    memcpy(to, from, done * sizeof(real));
    for (; done + line <= count; done += line) {
        UNROLL
        for (size_t i = 0; i < line; i += LANES)
            INTRINSIC(stream)(to + done + i, load_unaligned(from + done + i));
    }
#endif
    memcpy(to + done, from + done, (count - done) * sizeof(real));
}

void rp_store_finish(void)
{
#ifdef INTRINSIC
    _mm_sfence();
#endif
}

/* Frame-major: each column goes out as it is. */
static void store_frames(const struct rp_tile *tile, const struct rp_form *form, real *start,
                         struct rp_row_place place)
{
    const vec *data = tile->data;
    const size_t length = form->length;
    if (form->is_complex) {
        for (size_t j = 0; j < length; j++)
            store_joined(start + 2 * (place.offset + j * place.stride), ((const cvec *)data)[j]);
    } else {
        for (size_t j = 0; j < length; j++)
            store_unaligned(start + place.offset + j * place.stride, data[j]);
    }
}

/* Row-major: transposes squares of LANES values by LANES rows. The last may overlap its neighbour. */
static void store_rows(const struct rp_tile *tile, size_t values, real *to)
{
    const vec *data = tile->data;
    const size_t rows = tile->rows;
    for (size_t next = 0; next < values; next += LANES) {
        const size_t j = rp_min(next, values - LANES);
        vec square[LANES];
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++)
            square[lane] = data[j + lane];
        transpose(square);
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++)
            if (lane < rows)
                store_unaligned(to + lane * values + j, square[lane]);
    }
}

/* Row-major, with rows too short to transpose: a fit's few columns. */
static void store_short_rows(const struct rp_tile *tile, size_t values, real *to)
{
    const real *from = lanes_of(tile->data);
    for (size_t j = 0; j < values; j++)
        for (size_t lane = 0; lane < rp_min(tile->rows, LANES); lane++)
            to[lane * values + j] = from[j * LANES + lane];
}

static void store_scattered(const struct rp_tile *tile, const struct rp_form *form,
                            const struct rp_view *view, const struct rp_lines *lines, uint64_t first)
{
    struct rp_row_place places[LANES];
    locate_lanes(&view->span, lines, first, tile->rows, places);
    const size_t parts = parts_of(form);
    for (size_t value = 0; value < form->length * parts; value++) {
        const size_t j = parts == 2 ? value / 2 : value;
        const real *from = lanes_of(&tile->data[value]);
        real *to = (real *)view->data + (value - j * parts);
        for (size_t lane = 0; lane < rp_min(tile->rows, LANES); lane++)
            to[(places[lane].offset + j * places[lane].stride) * parts] = from[lane];
    }
}

void rp_tile_store(const struct rp_tile *tile, bool bypass_cache)
{
    const struct rp_form *form = &tile->chunk->program->plan->result;
    const struct rp_view *view = &tile->chunk->result;
    const struct rp_pass_chunk *in_pass = rp_pass_chunk_of(tile->chunk);
    const struct rp_lines *lines = in_pass ? &rp_cpu_program_of(tile->chunk)->pass->to : NULL;
    const uint64_t first = (uint64_t)tile->first - (in_pass ? in_pass->result_first : 0);
    const struct rp_row_place place = locate_row(&view->span, lines, first);
    const bool is_end_to_end = is_row_major(&view->span, lines);
    const size_t values = rp_form_values(form);
    real *to = (real *)view->data + place.offset * parts_of(form);
    const bool is_flat = tile->is_flat || (LANES == 1 && is_end_to_end);
    if (is_flat && bypass_cache) {
        copy_past_cache(to, lanes_of(tile->data), tile->rows * values);
    } else if (is_flat) {
        memcpy(to, tile->data, tile->rows * values * sizeof(real));
    } else if (place.neighbours >= LANES && tile->rows == LANES) {
        store_frames(tile, form, view->data, place);
    } else if (!is_end_to_end) {
        store_scattered(tile, form, view, lines, first);
    } else if (values < LANES) {
        store_short_rows(tile, values, to);
    } else {
        store_rows(tile, values, bypass_cache ? lanes_of(tile->spare) : to);
        if (bypass_cache)
            copy_past_cache(to, lanes_of(tile->spare), tile->rows * values);
    }
}
