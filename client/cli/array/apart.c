#include "client/cli/array/apart.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"

/* Samples are reordered so many at a time. Each thread that reads has its own, which stay in its cache. */
#define BATCH_BYTES (64 * RP_KIB)

struct rp_shape apart_shape(const struct rp_shape *shape, struct rp_axes axes, bool fortran)
{
    struct rp_shape apart = {APART_RANK, {1, 1, 1, 1, 1}};
    uint64_t samples = 1;
    for (unsigned nth = 0, place = APART_OUTER; nth < shape->rank; nth++) {
        const unsigned axis = fortran ? shape->rank - 1 - nth : nth;
        const bool is_own = rp_axes_include(axes, axis);
        apart.extents[place + is_own] *= shape->extents[axis];
        place += 2 * is_own;
        samples *= shape->extents[axis];
    }
    const uint64_t *extents = apart.extents;
    const bool end_to_end = (extents[APART_LINES] == 1 || extents[APART_BETWEEN] == 1) &&
                            (extents[APART_LINES] * extents[APART_ALONG] == 1 || extents[APART_INNER] == 1);
    return samples && !end_to_end ? apart : (struct rp_shape){0};
}

/* A piece takes a run from each of an item's lines. If it cuts the inner axis, at either end, it takes one
 * from each sample. */
bool apart_needs_transposing(const struct pieces *pieces, uint64_t rows, unsigned sample_size)
{
    const uint64_t *extents = pieces->apart.extents, inner = extents[APART_INNER];
    const bool regular = !pieces->uneven && !pieces->scattered;
    if (regular && rows >= pieces->layout.outer)
        return false;
    const bool cuts_inner = inner > 1 && !(regular && rows % inner == 0);
    const uint64_t runs = cuts_inner ? 2 * pieces->layout.length : extents[APART_LINES];
    return runs > FEW_RUNS && rows * pieces->layout.length / runs * sample_size < SHORT_RUN_BYTES;
}

static uint64_t items_in(const struct subarray *box)
{
    return box->sides[APART_OUTER] * box->sides[APART_BETWEEN] * box->sides[APART_INNER];
}

/* The same samples, in the array whose items lie end to end. */
static struct subarray transposed_box(const struct subarray *box)
{
    static const unsigned order[] = {APART_OUTER, APART_BETWEEN, APART_INNER, APART_LINES, APART_ALONG};
    struct subarray image = *box;
    for (unsigned axis = 0; axis < APART_RANK; axis++) {
        image.array.extents[axis] = box->array.extents[order[axis]];
        image.corner[axis] = box->corner[order[axis]];
        image.sides[axis] = box->sides[order[axis]];
    }
    return image;
}

/* A batch has at most so many samples, and takes the box's fastest axes whole. */
static void choose_batch(const struct subarray *box, uint64_t samples, uint64_t sides[RP_MAX_DIMENSIONS])
{
    for (unsigned axis = APART_RANK; axis-- > 0;) {
        sides[axis] = rp_min(box->sides[axis], samples);
        samples = rp_max(samples / rp_max(box->sides[axis], 1), 1);
    }
}

/* A batch is counted from the box's corner. It is a run of consecutive samples in each of a run of items. */
static bool move_batch(const struct store *store, enum direction direction, const struct subarray *box,
                       const struct subarray *batch, char *items, struct rp_error *error)
{
    uint8_t scratch[BATCH_BYTES];
    struct subarray stored = *box;
    struct rp_scattered array = {{APART_RANK}, {2, APART_LINES, APART_ALONG}, store->sample_size};
    for (unsigned axis = 0; axis < APART_RANK; axis++) {
        stored.corner[axis] += batch->corner[axis];
        stored.sides[axis] = array.shape.extents[axis] = batch->sides[axis];
    }
    const struct subarray image = transposed_box(batch);
    uint8_t *first = (uint8_t *)items + subarray_offset(&image) * store->sample_size;
    const struct rp_span span = {box->sides[APART_LINES] * box->sides[APART_ALONG], 1, 0, items_in(batch),
                                 true};
    if (direction == WRITE)
        rp_scatter_items(scratch, &array, first, &span, 0, span.count);
    if (!store_move_box(store, direction, &stored, (char *)scratch, error))
        return false;
    if (direction == READ)
        rp_gather_items(first, &span, scratch, &array, 0, span.count);
    return true;
}

/* Between the box in the store and `items`, which holds its part of each item, end to end. */
static bool move_items(const struct store *store, enum direction direction, const struct subarray *box,
                       char *items, struct rp_error *error)
{
    if (box->sides[APART_BETWEEN] * box->sides[APART_INNER] == 1)
        return store_move_box(store, direction, box, items, error);
    struct rp_shape shape = {APART_RANK};
    memcpy(shape.extents, box->sides, sizeof shape.extents);
    uint64_t sides[RP_MAX_DIMENSIONS] = {0};
    choose_batch(box, BATCH_BYTES / store->sample_size, sides);
    struct subarray batch = subarray_first(&shape, sides);
    do {
        if (!move_batch(store, direction, box, &batch, items, error))
            return false;
    } while (subarray_next(&batch, sides));
    return true;
}

/* The largest box of whole items that begins at `first` and holds no more than `most`. */
static struct subarray box_from(const struct rp_shape *shape, uint64_t first, uint64_t most)
{
    struct subarray box = {.array = *shape};
    box.sides[APART_LINES] = shape->extents[APART_LINES];
    box.sides[APART_ALONG] = shape->extents[APART_ALONG];
    for (int axis = APART_INNER; axis >= APART_OUTER; axis -= 2) {
        const uint64_t extent = shape->extents[axis];
        box.corner[axis] = first % extent;
        first /= extent;
        box.sides[axis] = rp_max(rp_min(extent - box.corner[axis], most), 1);
        most = box.corner[axis] ? 0 : most / extent;
    }
    return box;
}

bool apart_move(const struct store *store, enum direction direction, uint64_t first, uint64_t count,
                char *piece, struct rp_error *error)
{
    const size_t item_bytes = store->layout.length * store->sample_size;
    for (uint64_t done = 0; done < count;) {
        const struct subarray box = box_from(&store->apart, first + done, count - done);
        if (!move_items(store, direction, &box, piece + done * item_bytes, error))
            return false;
        done += items_in(&box);
    }
    return true;
}

/* A tile takes about the root of its area from each item, so that both files move long runs. */
static void choose_tile(const struct rp_shape *shape, uint64_t area, uint64_t tile[RP_MAX_DIMENSIONS])
{
    const uint64_t *extents = shape->extents;
    const uint64_t items = extents[APART_OUTER] * extents[APART_BETWEEN] * extents[APART_INNER];
    const uint64_t share = rp_max((uint64_t)sqrt((double)area), area / items);
    tile[APART_ALONG] = rp_min(extents[APART_ALONG], share);
    tile[APART_LINES] = rp_min(extents[APART_LINES], share / tile[APART_ALONG]);
    const struct subarray box = box_from(shape, 0, area / (tile[APART_LINES] * tile[APART_ALONG]));
    for (unsigned axis = APART_OUTER; axis < APART_RANK; axis += 2)
        tile[axis] = box.sides[axis];
}

static bool move_tile(const struct store *store, enum direction direction, const struct subarray *box,
                      char *items, struct rp_error *error)
{
    if (!store->transposed)
        return move_items(store, direction, box, items, error);
    const struct subarray image = transposed_box(box);
    return store_move_box(store, direction, &image, items, error);
}

bool apart_transpose(const struct store *from, const struct store *to, struct rp_error *error)
{
    uint64_t tile[RP_MAX_DIMENSIONS] = {0};
    choose_tile(&from->apart, TILE_BYTES / from->sample_size, tile);
    char *items = malloc(TILE_BYTES);
    if (!items)
        return rp_out_of_memory(error);
    struct subarray box = subarray_first(&from->apart, tile);
    bool moved;
    do {
        moved = move_tile(from, READ, &box, items, error) && move_tile(to, WRITE, &box, items, error);
    } while (moved && subarray_next(&box, tile));
    free(items);
    return moved;
}
