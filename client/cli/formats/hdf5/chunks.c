#include "client/cli/formats/hdf5/chunks.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/hdf5/codecs.h"
#include "client/cli/io/threads.h"
#include "common/util.h"

#define BYTES_FOR_A_THREAD (256 * RP_KIB)
#define HELD_BYTES (16 * RP_MIB) /* of the chunks that are unpacked together, unless they are very few */

enum { MOST_THREADS = 8, MOST_FILTERS = 4, MOST_HELD = 256, LEAST_HELD = 4 };

struct packed_chunk {
    struct hdf5_chunk bytes;
    uint32_t skipped; /* a bit for each filter that did not pack it */
};

/* The library is called only before the threads start. */
struct chunk_reading {
    struct hdf5_filter filters[MOST_FILTERS];
    int filter_count, rank;
    size_t sample_size, chunk_bytes;
    hsize_t chunk[H5S_MAX_RANK], first[H5S_MAX_RANK], last[H5S_MAX_RANK]; /* the last two bound the box */
    char *data;                                                           /* where `first` goes */
    size_t pitch[H5S_MAX_RANK];                                           /* in bytes, in `data` */
    size_t total, done,
        count; /* of the chunks that meet the box, in C order: all, those before, those held */
    struct packed_chunk chunks[MOST_HELD];
    atomic_size_t next;
    atomic_bool is_damaged;
};

static bool take_filters(struct chunk_reading *self, hid_t creation)
{
    unsigned options;
    self->filter_count = H5Pget_nfilters(creation);
    if (self->filter_count < 1 || self->filter_count > MOST_FILTERS ||
        H5Pget_chunk_opts(creation, &options) < 0 || options)
        return false;
    for (int each = 0; each < self->filter_count; each++) {
        struct hdf5_filter *filter = &self->filters[each];
        filter->number = H5Pget_filter2(creation, (unsigned)each, NULL, &(size_t){RP_COUNT(filter->values)},
                                        filter->values, 0, NULL, NULL);
        /* Only the last may change the size, so that nothing unpacks to more than a chunk. */
        if (each + 1 < self->filter_count ? filter->number != HDF5_SHUFFLE : !hdf5_can_unpack(filter->number))
            return false;
    }
    return true;
}

static bool is_box(hid_t space, hsize_t *first, hsize_t *last)
{
    if (H5Sget_select_type(space) == H5S_SEL_POINTS || H5Sget_select_bounds(space, first, last) < 0)
        return false;
    hsize_t samples = 1;
    for (int axis = 0; axis < H5Sget_simple_extent_ndims(space); axis++)
        samples *= last[axis] - first[axis] + 1;
    return samples == (hsize_t)H5Sget_select_npoints(space);
}

/* The box in memory must be that in the file, but for axes of length 1. */
static bool place_in_memory(struct chunk_reading *self, hid_t space)
{
    hsize_t extents[H5S_MAX_RANK], first[H5S_MAX_RANK], last[H5S_MAX_RANK];
    if (!is_box(space, first, last))
        return false;
    size_t pitch = self->sample_size;
    int own = self->rank - 1;
    for (int axis = H5Sget_simple_extent_dims(space, extents, NULL); axis-- > 0; pitch *= extents[axis]) {
        self->data += first[axis] * pitch;
        if (first[axis] == last[axis])
            continue;
        while (own >= 0 && self->first[own] == self->last[own])
            own--;
        if (own < 0 || self->last[own] - self->first[own] != last[axis] - first[axis])
            return false;
        self->pitch[own--] = pitch;
    }
    return self->pitch[self->rank - 1] <= self->sample_size;
}

static hsize_t chunks_along(const struct chunk_reading *self, int axis)
{
    return self->last[axis] / self->chunk[axis] - self->first[axis] / self->chunk[axis] + 1;
}

static void corner_of(const struct chunk_reading *self, size_t index, hsize_t *corner)
{
    for (int axis = self->rank; axis-- > 0; index /= chunks_along(self, axis))
        corner[axis] =
            (self->first[axis] / self->chunk[axis] + index % chunks_along(self, axis)) * self->chunk[axis];
}

static bool count_chunks(struct chunk_reading *self)
{
    self->total = 1;
    self->chunk_bytes = self->sample_size;
    for (int axis = 0; axis < self->rank; axis++) {
        self->total *= chunks_along(self, axis);
        if (__builtin_mul_overflow(self->chunk_bytes, self->chunk[axis], &self->chunk_bytes))
            return false;
    }
    return true;
}

static bool fetch(struct chunk_reading *self, hid_t dataset)
{
    const size_t room = rp_min(rp_max(HELD_BYTES / self->chunk_bytes, LEAST_HELD), MOST_HELD);
    self->count = rp_min(room, self->total - self->done);
    self->next = 0;
    for (size_t each = 0; each < self->count; each++) {
        struct packed_chunk *chunk = &self->chunks[each];
        hsize_t corner[H5S_MAX_RANK], size = 0;
        corner_of(self, self->done + each, corner);
        if (H5Dget_chunk_storage_size(dataset, corner, &size) < 0 || size == 0)
            return false;
        chunk->bytes = (struct hdf5_chunk){malloc(size), size};
        if (!chunk->bytes.data ||
            H5Dread_chunk(dataset, H5P_DEFAULT, corner, &chunk->skipped, chunk->bytes.data) < 0)
            return false;
    }
    return true;
}

/* Copies what lies in the box, from this axis inwards. `from` holds `size` bytes of the chunk at `corner`. */
static void copy_overlap(const struct chunk_reading *self, const hsize_t *corner, int axis,
                         const uint8_t *from, size_t size, char *to)
{
    const hsize_t first = rp_max(corner[axis], self->first[axis]);
    const hsize_t count = rp_min(corner[axis] + self->chunk[axis] - 1, self->last[axis]) - first + 1;
    const size_t step = size / self->chunk[axis];
    from += (first - corner[axis]) * step;
    to += (first - self->first[axis]) * self->pitch[axis];
    if (axis == self->rank - 1)
        memcpy(to, from, count * step);
    else
        for (hsize_t each = 0; each < count; each++)
            copy_overlap(self, corner, axis + 1, from + each * step, step, to + each * self->pitch[axis]);
}

static bool unpack_chunk(struct chunk_reading *self, size_t index)
{
    struct packed_chunk *chunk = &self->chunks[index];
    for (int each = self->filter_count; each-- > 0;)
        if (!(chunk->skipped >> each & 1) &&
            !hdf5_unpack(&self->filters[each], &chunk->bytes, self->chunk_bytes))
            return false;
    if (chunk->bytes.size != self->chunk_bytes)
        return false;
    hsize_t corner[H5S_MAX_RANK] = {0};
    corner_of(self, self->done + index, corner);
    copy_overlap(self, corner, 0, chunk->bytes.data, self->chunk_bytes, self->data);
    free(chunk->bytes.data);
    chunk->bytes.data = NULL;
    return true;
}

static void *unpack_chunks(void *context)
{
    struct chunk_reading *self = context;
    for (size_t index; (index = self->next++) < self->count;)
        if (!unpack_chunk(self, index))
            self->is_damaged = true;
    return NULL;
}

static void unpack_on_threads(struct chunk_reading *self)
{
    const size_t useful = rp_min(self->count, self->count * self->chunk_bytes / BYTES_FOR_A_THREAD);
    run_on_threads(rp_min(rp_min(rp_core_count(), MOST_THREADS), useful), unpack_chunks, self);
}

/* Under SWMR, a chunk might grow between telling its size and being read. */
static bool is_settled(hid_t dataset)
{
    SCOPED_HID file = H5Iget_file_id(dataset);
    unsigned intent;
    return H5Fget_intent(file, &intent) >= 0 && !(intent & H5F_ACC_SWMR_READ);
}

enum chunks_outcome chunks_read(hid_t dataset, hid_t creation, hid_t type, hid_t in_memory, hid_t in_file,
                                void *data)
{
    struct chunk_reading self = {.sample_size = H5Tget_size(type), .data = data};
    SCOPED_HID stored = H5Dget_type(dataset);
    self.rank = H5Pget_chunk(creation, H5S_MAX_RANK, self.chunk);
    bool is_taken = self.rank > 0 && H5Tequal(stored, type) > 0 && take_filters(&self, creation) &&
                    is_settled(dataset) && is_box(in_file, self.first, self.last) &&
                    place_in_memory(&self, in_memory) && count_chunks(&self);
    for (; is_taken && !self.is_damaged && self.done < self.total; self.done += self.count)
        if ((is_taken = fetch(&self, dataset)))
            unpack_on_threads(&self);
    for (size_t each = 0; each < self.count; each++)
        free(self.chunks[each].bytes.data);
    return self.is_damaged ? CHUNKS_DAMAGED : is_taken ? CHUNKS_READ : CHUNKS_DECLINED;
}
