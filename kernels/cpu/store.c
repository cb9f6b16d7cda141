/* Puts a tile's rows where the result's layout wants them. */
#include "kernels/cpu/shuffle.h"
#include "kernels/cpu/tile.h"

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

/* Row-major: turns squares of LANES values by LANES rows. The last may overlap its neighbour. */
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

static void store_scattered(const struct rp_tile *tile, const struct rp_form *form,
                            const struct rp_view *view)
{
    struct rp_row_place places[LANES];
    locate_lanes(&view->span, tile->first, tile->rows, places);
    const size_t parts = parts_of(form);
    for (size_t value = 0; value < form->length * parts; value++) {
        const size_t j = parts == 2 ? value / 2 : value;
        const real *from = lanes_of(&tile->data[value]);
        real *to = (real *)view->data + (value - j * parts);
        for (size_t lane = 0; lane < rp_min(tile->rows, LANES); lane++)
            to[(places[lane].offset + j * places[lane].stride) * parts] = from[lane];
    }
}

void rp_tile_store(const struct rp_tile *tile, const struct rp_form *form, const struct rp_view *view)
{
    const struct rp_row_place place = rp_span_locate(&view->span, tile->first);
    const size_t values = rp_form_values(form);
    if (place.neighbours >= LANES)
        store_frames(tile, form, view->data, place);
    else if (view->span.inner == 1 && values >= LANES)
        store_rows(tile, values, (real *)view->data + place.offset * parts_of(form));
    else
        store_scattered(tile, form, view);
}
