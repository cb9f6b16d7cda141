#include "client/cli/array/store.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/apart.h"
#include "common/span.h"
#include "common/util.h"

#define NARROW_RUN_BYTES (32 * RP_KIB) /* from each of the few lines of a narrow matrix */

enum { SPARSE_ROWS = 64, FEW_PASSES = LONGEST_GAP / SHORT_RUN_BYTES };

uint64_t store_bytes(const struct store *store)
{
    return store->layout.outer * store->layout.length * store->layout.inner * store->sample_size;
}

struct rp_shape stored_shape(const rowpipe_array *array)
{
    struct rp_shape shape = {0};
    for (unsigned each = 0; each < array->rank; each++) {
        const uint64_t extent = array->shape[array->fortran ? array->rank - 1 - each : each];
        if (extent > 1)
            shape.extents[shape.rank++] = extent;
    }
    return shape;
}

bool pieces_are_in_order(const struct pieces *pieces)
{
    const struct rp_layout *layout = &pieces->layout;
    if (pieces->apart.rank)
        return false;
    if (layout->length == 1 || layout->inner == 1 || layout->outer * layout->inner == 0)
        return true;
    return !pieces->uneven &&
           (layout->outer * layout->inner <= pieces->rows || pieces->rows % layout->inner == 0);
}

bool pieces_need_transposing(const struct pieces *pieces, unsigned sample_size)
{
    /* Transposing moves every row, so each one that is read bears the cost of many. */
    const uint64_t share = pieces->layout.outer * pieces->layout.inner / SPARSE_ROWS;
    const uint64_t rows = pieces->sparse ? rp_max(share, pieces->rows) : pieces->rows;
    if (pieces->apart.rank)
        return apart_needs_transposing(pieces, rows, sample_size);
    return !pieces_are_in_order(pieces) && rows * sample_size < SHORT_RUN_BYTES &&
           pieces->layout.length > FEW_RUNS;
}

bool pieces_take_few_passes(const struct pieces *pieces)
{
    return !pieces->apart.rank && !pieces->scattered && pieces->layout.inner <= FEW_PASSES * pieces->rows;
}

/* A matrix, and the samples from one line to the next before it is transposed and after. */
struct plane {
    size_t height, width, from_pitch, to_pitch;
};

static struct plane dense(size_t height, size_t width)
{
    return (struct plane){height, width, width, height};
}

static inline __attribute__((always_inline)) void
transpose_band(char *restrict to, const char *restrict from, struct plane plane, size_t lines, size_t size)
{
    for (size_t x = 0; x < plane.width; x++)
#pragma GCC unroll 8
        for (size_t y = 0; y < lines; y++)
            memcpy(to + (x * plane.to_pitch + y) * size, from + (y * plane.from_pitch + x) * size, size);
}

static inline __attribute__((always_inline)) void transpose_sized(char *to, const char *from,
                                                                  struct plane plane, size_t size)
{
    enum { BAND = 8 }; /* lines read side by side; more would collide in the cache at a pitch of 4 KiB */
    size_t top = 0;
    for (; top + BAND <= plane.height; top += BAND)
        transpose_band(to + top * size, from + top * plane.from_pitch * size, plane, BAND, size);
    transpose_band(to + top * size, from + top * plane.from_pitch * size, plane, plane.height - top, size);
}

/* With a constant size, each memcpy is one move. */
static void transpose(char *to, const char *from, struct plane plane, size_t sample_size)
{
    if (sample_size == 1)
        transpose_sized(to, from, plane, 1);
    else if (sample_size == 2)
        transpose_sized(to, from, plane, 2);
    else if (sample_size == 4)
        transpose_sized(to, from, plane, 4);
    else if (sample_size == 8)
        transpose_sized(to, from, plane, 8);
    else if (sample_size == 16)
        transpose_sized(to, from, plane, 16);
    else
        transpose_sized(to, from, plane, sample_size);
}

void transpose_matrix(void *to, const void *from, size_t height, size_t width, size_t element_size)
{
    transpose(to, from, dense(height, width), element_size);
}

static bool move_strided(const struct store *store, enum direction direction, const struct rp_span *span,
                         char *piece, struct rp_error *error)
{
    struct rp_block blocks[RP_SPAN_MAX_BLOCKS];
    const unsigned count = rp_span_blocks(span, blocks);
    for (unsigned each = 0; each < count; each++) {
        if (!store_move_block(store, direction, blocks[each], piece, error))
            return false;
        piece += blocks[each].runs * blocks[each].run_length * store->sample_size;
    }
    return true;
}

static bool move_transposed(const struct store *store, enum direction direction, const struct rp_span *span,
                            char *piece, struct rp_error *error)
{
    const size_t row_bytes = span->length * store->sample_size;
    const struct rp_block block = {span->first * span->length, span->count, span->length, span->length};
    if (span->count == 1) /* one row lies the same either way */
        return store_move_block(store, direction, block, piece, error);
    char *rows = malloc(span->count * row_bytes);
    if (!rows)
        return rp_out_of_memory(error);

    bool moved = direction == WRITE || store_move_block(store, READ, block, rows, error);
    for (uint64_t row = 0, count; moved && row < span->count; row += count) {
        const size_t at = row * row_bytes;
        count = rp_span_locate(span, row).neighbours;
        if (direction == READ)
            transpose(piece + at, rows + at, dense(count, span->length), store->sample_size);
        else
            transpose(rows + at, piece + at, dense(span->length, count), store->sample_size);
    }
    if (direction == WRITE)
        moved = store_move_block(store, WRITE, block, rows, error);
    free(rows);
    return moved;
}

static bool move_piece(const struct store *store, enum direction direction, uint64_t first_row, uint64_t rows,
                       char *piece, struct rp_error *error)
{
    const struct rp_span span = {store->layout.length, store->layout.inner, first_row, rows, false};
    if (store->apart.rank)
        return store->transposed ? move_strided(store, direction, &span, piece, error)
                                 : apart_move(store, direction, first_row, rows, piece, error);
    return (store->transposed ? move_transposed : move_strided)(store, direction, &span, piece, error);
}

bool store_read(const struct store *store, uint64_t first_row, uint64_t rows, void *piece,
                struct rp_error *error)
{
    return move_piece(store, READ, first_row, rows, piece, error);
}

bool store_write(const struct store *store, uint64_t first_row, uint64_t rows, const void *piece,
                 struct rp_error *error)
{
    return move_piece(store, WRITE, first_row, rows, (char *)piece, error);
}

bool store_transpose(const struct store *from, const struct store *to, struct rp_error *error)
{
    if (from->apart.rank)
        return apart_transpose(from, to, error);
    const struct rp_layout *layout = &from->layout;
    const uint64_t height = from->transposed ? layout->inner : layout->length;
    const uint64_t width = from->transposed ? layout->length : layout->inner;
    /* A tile is square, unless the matrix is too narrow for that. Then a small one stays in the cache. */
    const uint64_t area = rp_min(TILE_BYTES, rp_min(height, width) * NARROW_RUN_BYTES) / from->sample_size;
    const uint64_t tile_height = rp_min(height, rp_max((uint64_t)sqrt((double)area), area / width));
    const uint64_t tile_width = rp_min(width, area / tile_height);

    char *tile = malloc(2 * TILE_BYTES);
    if (!tile)
        return rp_out_of_memory(error);
    char *transposed_tile = tile + TILE_BYTES;
    bool moved = true;
    for (uint64_t outer = 0; moved && outer < layout->outer; outer++) {
        const uint64_t matrix = outer * height * width;
        for (uint64_t y = 0; moved && y < height; y += tile_height) {
            for (uint64_t x = 0; moved && x < width; x += tile_width) {
                const uint64_t high = rp_min(tile_height, height - y), wide = rp_min(tile_width, width - x);
                const struct rp_block before = {matrix + y * width + x, high, wide, width};
                const struct rp_block after = {matrix + x * height + y, wide, high, height};
                moved = store_move_block(from, READ, before, tile, error);
                if (moved) {
                    transpose(transposed_tile, tile, dense(high, wide), from->sample_size);
                    moved = store_move_block(to, WRITE, after, transposed_tile, error);
                }
            }
        }
    }
    free(tile);
    return moved;
}

/* The same samples, in the array with its axes reversed. */
static struct subarray mirror(const struct subarray *box)
{
    struct subarray image = *box;
    for (unsigned axis = 0, other = box->array.rank; other-- > 0; axis++) {
        image.array.extents[axis] = box->array.extents[other];
        image.corner[axis] = box->corner[other];
        image.sides[axis] = box->sides[other];
    }
    return image;
}

/* The first and last axes change places by a transposition, one for each index of those between. */
static void reverse_box(char *to, const char *from, const struct subarray *box, unsigned sample_size)
{
    const unsigned last = box->array.rank - 1;
    const size_t height = box->sides[0], width = box->sides[last], planes = product_over(box->sides, 1, last);
    const struct plane plane = {height, width, planes * width, planes * height};
    uint64_t index[RP_MAX_DIMENSIONS] = {0};
    do {
        size_t mirrored = 0;
        for (unsigned axis = last - 1; axis > 0; axis--)
            mirrored = mirrored * box->sides[axis] + index[axis];
        transpose(to + mirrored * height * sample_size, from, plane, sample_size);
        from += width * sample_size;
    } while (next_index(index, box->sides, 1, last));
}

/* The tile takes up to `edge` samples from the axes at each end, so that both files move runs of over half
 * that. */
static void choose_tile(const struct rp_shape *shape, uint64_t edge, uint64_t tile[RP_MAX_DIMENSIONS])
{
    uint64_t front_room = edge, back_room = edge;
    for (unsigned axis = 0; axis < shape->rank; axis++) {
        tile[axis] = rp_min(shape->extents[axis], front_room);
        front_room /= tile[axis];
    }
    for (unsigned axis = shape->rank; axis-- > 0;) {
        const uint64_t side = rp_min(shape->extents[axis], back_room);
        tile[axis] = rp_max(tile[axis], side);
        back_room /= side;
    }
}

bool store_reverse(const struct store *from, const struct store *to, const struct rp_shape *shape,
                   struct rp_error *error)
{
    const uint64_t area = TILE_BYTES / from->sample_size;
    uint64_t tile[RP_MAX_DIMENSIONS] = {0};
    choose_tile(shape, (uint64_t)sqrt((double)area), tile);
    char *before = malloc(2 * TILE_BYTES);
    if (!before)
        return rp_out_of_memory(error);
    char *after = before + TILE_BYTES;

    struct subarray box = subarray_first(shape, tile);
    bool moved;
    do {
        const struct subarray image = mirror(&box);
        moved = store_move_box(from, READ, &box, before, error);
        if (moved) {
            reverse_box(after, before, &box, from->sample_size);
            moved = store_move_box(to, WRITE, &image, after, error);
        }
    } while (moved && subarray_next(&box, tile));
    free(before);
    return moved;
}
