#include "client/cli/array/runs.h"

#include <string.h>

static bool read_run(const struct store *store, uint64_t offset, void *data, size_t size,
                     struct rp_error *error)
{
    return store->file ? file_read_at(store->file, offset, data, size, error)
                       : store->decoder->read(store->decoder, offset, data, size, error);
}

/* With a constant size, each memcpy is one move. */
static inline void copy_sized(char *to, int64_t to_pitch, const char *from, int64_t from_pitch,
                              uint64_t count, size_t size)
{
#pragma GCC unroll 4
    for (int64_t each = 0; each < (int64_t)count; each++)
        memcpy(to + each * to_pitch, from + each * from_pitch, size);
}

void copy_strided(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, uint64_t count,
                  size_t size)
{
    if (to_pitch == (int64_t)size && from_pitch == to_pitch)
        memcpy(to, from, count * size);
    else if (size == 1)
        copy_sized(to, to_pitch, from, from_pitch, count, 1);
    else if (size == 2)
        copy_sized(to, to_pitch, from, from_pitch, count, 2);
    else if (size == 4)
        copy_sized(to, to_pitch, from, from_pitch, count, 4);
    else if (size == 8)
        copy_sized(to, to_pitch, from, from_pitch, count, 8);
    else
        copy_sized(to, to_pitch, from, from_pitch, count, size);
}

/* Runs that lie close together are read with the gaps between them. */
static bool read_across_gaps(const struct store *store, struct rp_block block, char *memory,
                             struct rp_error *error)
{
    char buffer[64 * RP_KIB];
    const size_t size = block.run_length * store->sample_size, pitch = block.pitch * store->sample_size;
    const uint64_t start = store->start + block.offset * store->sample_size;
    for (uint64_t done = 0, count; (count = rp_min(block.runs - done, sizeof buffer / pitch));
         done += count) {
        if (!file_read_at(store->file, start + done * pitch, buffer, (count - 1) * pitch + size, error))
            return false;
        copy_strided(memory + done * size, (int64_t)size, buffer, (int64_t)pitch, count, size);
    }
    return true;
}

bool store_move_block(const struct store *store, enum direction direction, struct rp_block block,
                      char *memory, struct rp_error *error)
{
    const bool contiguous = block.run_length == block.pitch;
    if (!contiguous && direction == READ && store->file && block.pitch * store->sample_size <= LONGEST_GAP)
        return read_across_gaps(store, block, memory, error);
    const uint64_t runs = contiguous ? 1 : block.runs;
    const size_t size = (contiguous ? block.runs : 1) * block.run_length * store->sample_size;
    for (uint64_t run = 0; run < runs; run++, memory += size) {
        const uint64_t offset = store->start + (block.offset + run * block.pitch) * store->sample_size;
        if (direction == READ ? !read_run(store, offset, memory, size, error)
                              : !file_write_at(store->file, offset, memory, size, error))
            return false;
    }
    return true;
}

struct subarray subarray_first(const struct rp_shape *array, const uint64_t *tile)
{
    struct subarray box = {.array = *array};
    memcpy(box.sides, tile, array->rank * sizeof *tile);
    return box;
}

bool subarray_next(struct subarray *box, const uint64_t *tile)
{
    for (unsigned axis = box->array.rank; axis-- > 0;) {
        const uint64_t extent = box->array.extents[axis];
        box->corner[axis] = (box->corner[axis] + box->sides[axis]) % extent;
        box->sides[axis] = rp_min(tile[axis], extent - box->corner[axis]);
        if (box->corner[axis])
            return true;
    }
    return false;
}

uint64_t subarray_offset(const struct subarray *box)
{
    uint64_t offset = 0;
    for (unsigned axis = 0; axis < box->array.rank; axis++)
        offset = offset * box->array.extents[axis] + box->corner[axis];
    return offset;
}

uint64_t product_over(const uint64_t *factors, unsigned first, unsigned end)
{
    uint64_t result = 1;
    while (first < end)
        result *= factors[first++];
    return result;
}

bool next_index(uint64_t *index, const uint64_t *extents, unsigned first, unsigned end)
{
    for (unsigned axis = end; axis-- > first; index[axis] = 0)
        if (++index[axis] < extents[axis])
            return true;
    return false;
}

bool store_move_box(const struct store *store, enum direction direction, const struct subarray *box,
                    char *memory, struct rp_error *error)
{
    const unsigned rank = box->array.rank;
    unsigned run_axis = rank - 1; /* a run spans this axis and those after it, which are whole */
    while (run_axis > 0 && box->sides[run_axis] == box->array.extents[run_axis])
        run_axis--;
    const uint64_t length = product_over(box->sides, run_axis, rank);
    uint64_t index[RP_MAX_DIMENSIONS] = {0};
    do {
        uint64_t offset = 0;
        for (unsigned axis = 0; axis < rank; axis++)
            offset = offset * box->array.extents[axis] + box->corner[axis] + index[axis];
        if (!store_move_block(store, direction, (struct rp_block){offset, 1, length, length}, memory, error))
            return false;
        memory += length * store->sample_size;
    } while (next_index(index, box->sides, 0, run_axis));
    return true;
}
