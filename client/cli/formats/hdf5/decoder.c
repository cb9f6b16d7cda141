/* A dataset's samples, end to end, in flat memory and with each of HDF5's chunks unpacked once.
 *
 * A contiguous dataset that needs no conversion is read straight from the file. Any other is read in blocks
 * of whole chunks, and handed on in slabs, which are boxes whose samples are consecutive. Mostly a block is a
 * slab. Where chunks cut across the rows, as when each is a column, the blocks go to a spool first, and each
 * slab takes one run from every block that it meets. */
#include <inttypes.h>
#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/runs.h"
#include "client/cli/formats/hdf5/dataset.h"
#include "client/cli/formats/hdf5/view.h"
#include "common/util.h"

#define SMALL_BLOCK_BYTES RP_MIB        /* stays in the cache */
#define PACKED_BLOCK_BYTES (4 * RP_MIB) /* has work for several threads */
#define MOST_PACKED_BYTES (64 * RP_MIB)
#define LARGE_BLOCK_BYTES (16 * RP_MIB)
#define SPOOL_READ_BYTES (16 * RP_KIB) /* that a slab takes from each block */

enum {
    MOST_CHUNKS = 4096, /* in a block, as the library spends kilobytes on each */
    PACKED_CHUNKS = 4, /* in a block, up to MOST_PACKED_BYTES, so that large ones go to several threads too */
    SPOOLED_BLOCKS = 256, /* unless they would be too small or too large */
};

struct dataset_box {
    hsize_t corner[RP_MAX_DIMENSIONS], sides[RP_MAX_DIMENSIONS];
};

struct hdf5_decoder {
    struct decoder decoder;
    const struct file *file;
    char name[100];
    struct hdf5_view view;
    struct hdf5_links links;
    struct hdf5_dataset *dataset;
    hid_t space;    /* kept, since for a growing virtual dataset the library opens the sources to tell it */
    uint64_t start; /* in the file, of samples that can be read as they lie */

    unsigned rank;
    size_t sample_size; /* of all that is taken from an element, which for a field may be an array */
    struct dataset_box
        whole; /* of what is read, whose place p on an axis is first + p * step in the dataset */
    hsize_t first[RP_MAX_DIMENSIONS], step[RP_MAX_DIMENSIONS];
    hsize_t block[RP_MAX_DIMENSIONS], slab[RP_MAX_DIMENSIONS]; /* the sides of a full one */
    bool needs_spool;
    struct file spool;
    struct dataset_box next; /* slab */
    char *slab_data, *block_data;
    size_t held, given; /* bytes of the slab */
};

/* ---- Boxes ---- */

static uint64_t box_bytes(const struct hdf5_decoder *self, const hsize_t *sides)
{
    uint64_t bytes = self->sample_size;
    for (unsigned axis = 0; axis < self->rank; axis++)
        bytes *= sides[axis];
    return bytes;
}

/* The largest box of whole units that fits in `bytes`, grown from the last axis; at least one unit. */
static void grow(const struct hdf5_decoder *self, const hsize_t *unit, uint64_t bytes, hsize_t *sides)
{
    memcpy(sides, unit, self->rank * sizeof *sides);
    for (unsigned axis = self->rank; axis-- > 0;) {
        const uint64_t units = rp_max(1, bytes / box_bytes(self, sides));
        sides[axis] = rp_min(sides[axis] * units, self->whole.sides[axis]);
    }
}

static bool is_slab(const struct hdf5_decoder *self, const hsize_t *sides)
{
    unsigned axis = 0;
    while (axis < self->rank && sides[axis] == 1)
        axis++;
    while (++axis < self->rank)
        if (sides[axis] != self->whole.sides[axis])
            return false;
    return true;
}

/* The array is cut into cells of the same sides. This is the part of `within` in the cell at `corner`. */
static struct dataset_box cell_at(const struct hdf5_decoder *self, const hsize_t *corner, const hsize_t *cell,
                                  const struct dataset_box *within)
{
    struct dataset_box box = {0};
    for (unsigned axis = 0; axis < self->rank; axis++) {
        const uint64_t end = within->corner[axis] + within->sides[axis];
        box.corner[axis] = corner[axis];
        box.sides[axis] = rp_min(cell[axis] - corner[axis] % cell[axis], end - corner[axis]);
    }
    return box;
}

/* Steps through the cells that meet `within`, in C order. Returns false after the last. */
static bool next_cell(const struct hdf5_decoder *self, struct dataset_box *box, const hsize_t *cell,
                      const struct dataset_box *within)
{
    for (unsigned axis = self->rank; axis-- > 0; box->corner[axis] = within->corner[axis]) {
        box->corner[axis] += box->sides[axis];
        if (box->corner[axis] < within->corner[axis] + within->sides[axis]) {
            *box = cell_at(self, box->corner, cell, within);
            return true;
        }
    }
    return false;
}

/* ---- Reading ---- */

static bool read_stored_box(const struct hdf5_decoder *self, const struct dataset_box *box, void *data,
                            struct rp_error *cause)
{
    SCOPED_HID in_file = H5Scopy(self->space);
    SCOPED_HID in_memory = H5Screate_simple((int)self->rank, box->sides, NULL);
    hsize_t corner[RP_MAX_DIMENSIONS];
    for (unsigned axis = 0; axis < self->rank; axis++)
        corner[axis] = self->first[axis] + box->corner[axis] * self->step[axis];
    if (self->rank > 0)
        H5Sselect_hyperslab(in_file, H5S_SELECT_SET, corner, self->step, box->sides, NULL);
    memset(data, 0, box_bytes(self, box->sides)); /* for unwritten chunks with no fill value */
    return hdf5_dataset_read(self->dataset, self->view.type, in_memory, in_file, data, cause);
}

/* Each run of neighbouring frames is a box in the file. */
static bool read_frames(const struct hdf5_decoder *self, const struct dataset_box *box, char *data,
                        struct rp_error *cause)
{
    const hsize_t *frames = self->view.frames + box->corner[0];
    struct dataset_box run = *box;
    for (hsize_t done = 0; done < box->sides[0]; done += run.sides[0], data += box_bytes(self, run.sides)) {
        run.corner[0] = frames[done];
        run.sides[0] = 1;
        while (done + run.sides[0] < box->sides[0] &&
               frames[done + run.sides[0]] == frames[done] + run.sides[0])
            run.sides[0]++;
        if (!read_stored_box(self, &run, data, cause))
            return false;
    }
    return true;
}

static bool read_box(const struct hdf5_decoder *self, const struct dataset_box *box, void *data,
                     struct rp_error *error)
{
    struct rp_error cause;
    if (self->view.frames ? read_frames(self, box, data, &cause) : read_stored_box(self, box, data, &cause)) {
        for (size_t each = 0; self->view.factor != 0 && each < box_bytes(self, box->sides) / sizeof(double);
             each++)
            ((double *)data)[each] *= self->view.factor;
        return true;
    }
    uint64_t first = 0;
    for (unsigned axis = 0; axis < self->rank; axis++)
        first = first * self->whole.sides[axis] + box->corner[axis];
    return rp_fail(error, cause.code, "%s is damaged at %s, from sample %" PRIu64 " on: %.300s",
                   self->file->name, self->name, first, cause.message);
}

/* Where a sample lies in the spool: after the blocks before its own, each of which is in C order. */
static uint64_t spool_offset(const struct hdf5_decoder *self, const hsize_t *point)
{
    uint64_t before = 0, inside = 0, section = 1;
    for (unsigned axis = 0; axis < self->rank; axis++) {
        const uint64_t within = point[axis] % self->block[axis], corner = point[axis] - within;
        const uint64_t side = rp_min(self->block[axis], self->whole.sides[axis] - corner);
        before = before * self->whole.sides[axis] + corner * section;
        inside = inside * side + within;
        section *= side;
    }
    return (before + inside) * self->sample_size;
}

static bool spool_blocks(struct hdf5_decoder *self, struct rp_error *error)
{
    if (!file_open_spool(&self->spool, box_bytes(self, self->whole.sides), error))
        return false;
    struct dataset_box box = cell_at(self, self->whole.corner, self->block, &self->whole);
    do {
        if (!read_box(self, &box, self->block_data, error) ||
            !file_write(&self->spool, self->block_data, box_bytes(self, box.sides), error))
            return false;
    } while (next_cell(self, &box, self->block, &self->whole));
    return true;
}

/* Copies `part`, whose samples are in block_data, to its place in the slab. A plane is its last two axes.
 * H5Dscatter does the same, but is slow over runs of one sample. */
static void scatter(const struct hdf5_decoder *self, const struct dataset_box *part)
{
    const struct dataset_box *slab = &self->next;
    const unsigned last = self->rank - 1;
    const size_t runs = part->sides[last - 1], size = part->sides[last] * self->sample_size;
    const size_t pitch = slab->sides[last] * self->sample_size;
    hsize_t plane_sides[RP_MAX_DIMENSIONS];
    for (unsigned axis = 0; axis <= last; axis++)
        plane_sides[axis] = axis + 1 < last ? 1 : self->whole.sides[axis];

    const char *from = self->block_data;
    struct dataset_box plane = cell_at(self, part->corner, plane_sides, part);
    do {
        uint64_t first = 0;
        for (unsigned axis = 0; axis <= last; axis++)
            first = first * slab->sides[axis] + plane.corner[axis] - slab->corner[axis];
        char *to = self->slab_data + first * self->sample_size;
        copy_strided(to, (int64_t)pitch, from, (int64_t)size, runs, size);
        from += runs * size;
    } while (next_cell(self, &plane, plane_sides, part));
}

static bool gather_slab(const struct hdf5_decoder *self, struct rp_error *error)
{
    struct dataset_box part = cell_at(self, self->next.corner, self->block, &self->next);
    do {
        if (!file_read_at(&self->spool, spool_offset(self, part.corner), self->block_data,
                          box_bytes(self, part.sides), error))
            return false;
        scatter(self, &part);
    } while (next_cell(self, &part, self->block, &self->next));
    return true;
}

static bool read_slabs(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                       struct rp_error *error)
{
    struct hdf5_decoder *self = RP_CONTAINER(decoder, struct hdf5_decoder, decoder);
    for (size_t done = 0, some; done < size; done += some, self->given += some) {
        if (self->given == self->held) {
            if (self->needs_spool ? !gather_slab(self, error)
                                  : !read_box(self, &self->next, self->slab_data, error))
                return false;
            self->held = box_bytes(self, self->next.sides);
            self->given = 0;
            next_cell(self, &self->next, self->slab, &self->whole);
        }
        some = rp_min(size - done, self->held - self->given);
        memcpy((char *)data + done, self->slab_data + self->given, some);
    }
    return true;
}

static bool prepare_slabs(struct decoder *decoder, struct rp_error *error)
{
    struct hdf5_decoder *self = RP_CONTAINER(decoder, struct hdf5_decoder, decoder);
    self->next = cell_at(self, self->whole.corner, self->slab, &self->whole);
    if (!(self->slab_data = malloc(box_bytes(self, self->slab))) ||
        (self->needs_spool && !(self->block_data = malloc(box_bytes(self, self->block)))))
        return rp_out_of_memory(error);
    return !self->needs_spool || spool_blocks(self, error);
}

static bool read_in_place(struct decoder *decoder, uint64_t offset, void *data, size_t size,
                          struct rp_error *error)
{
    const struct hdf5_decoder *self = RP_CONTAINER(decoder, struct hdf5_decoder, decoder);
    return file_read_at(self->file, self->start + offset, data, size, error);
}

static bool check_other_files(struct decoder *decoder, struct rp_error *error)
{
    return hdf5_links_check(&RP_CONTAINER(decoder, struct hdf5_decoder, decoder)->links, error);
}

static void release(struct decoder *decoder)
{
    struct hdf5_decoder *self = RP_CONTAINER(decoder, struct hdf5_decoder, decoder);
    hdf5_dataset_close(self->dataset);
    hdf5_close(&self->space);
    hdf5_view_free(&self->view);
    hdf5_links_free(&self->links);
    file_close(&self->spool);
    free(self->slab_data);
    free(self->block_data);
    free(self);
}

/* ---- Planning ---- */

static const hsize_t one_sample[RP_MAX_DIMENSIONS] = {1, 1, 1, 1, 1, 1, 1, 1};

static bool plan_chunked(struct hdf5_decoder *self, const struct reader *reader,
                         const struct hdf5_storage *storage, struct rp_error *error)
{
    /* A virtual dataset mostly stacks its sources, so their last axes are its own. */
    hsize_t chunk[RP_MAX_DIMENSIONS];
    for (unsigned back = 1; back <= self->rank; back++)
        chunk[self->rank - back] =
            back <= storage->chunk_rank ? storage->chunk[storage->chunk_rank - back] : 1;
    const uint64_t bytes = rp_max(box_bytes(self, self->whole.sides), box_bytes(self, chunk));
    if (storage->is_filtered && !reader_check_limit(reader, bytes, "compressed", error))
        return false;

    for (unsigned axis = 0; axis < self->rank; axis++)
        chunk[axis] = rp_min(rp_divide_up(chunk[axis], self->step[axis]), self->whole.sides[axis]);
    const uint64_t most = MOST_CHUNKS * box_bytes(self, chunk);
    const uint64_t few_chunks = rp_min(PACKED_CHUNKS * box_bytes(self, chunk), MOST_PACKED_BYTES);
    const uint64_t least = storage->is_filtered ? rp_max(PACKED_BLOCK_BYTES, few_chunks) : SMALL_BLOCK_BYTES;
    grow(self, chunk, rp_min(most, least), self->block);
    if (!is_slab(self, self->block))
        grow(self, chunk, rp_min(most, rp_max(least, LARGE_BLOCK_BYTES)), self->block);
    self->needs_spool = !is_slab(self, self->block);
    if (!self->needs_spool) {
        memcpy(self->slab, self->block, sizeof self->slab);
        return true;
    }
    /* The library fills a small block faster, but more blocks mean shorter reads from the spool. */
    const uint64_t block_bytes = rp_min(rp_max(bytes / SPOOLED_BLOCKS, least), LARGE_BLOCK_BYTES);
    grow(self, chunk, rp_min(most, block_bytes), self->block);
    /* Each block's run is scattered all over the slab, which is quicker the more of it stays in the cache. */
    const uint64_t slab_bytes = rp_divide_up(bytes, box_bytes(self, self->block)) * SPOOL_READ_BYTES;
    grow(self, one_sample, rp_min(rp_max(slab_bytes, SMALL_BLOCK_BYTES), LARGE_BLOCK_BYTES), self->slab);
    return true;
}

/* A contiguous or compact dataset. */
static bool plan_plain(struct hdf5_decoder *self, const struct reader *reader, struct rp_error *error)
{
    const struct hdf5_view *view = &self->view;
    SCOPED_HID creation = H5Dget_create_plist(view->dataset);
    SCOPED_HID stored = H5Dget_type(view->dataset);
    const bool lies_in_source = H5Pget_layout(creation) == H5D_CONTIGUOUS && !view->is_linked;
    const uint64_t size = reader->source.size;
    uint64_t held = H5Dget_storage_size(view->dataset);
    if (lies_in_source) {
        self->start = H5Dget_offset(view->dataset);
        held = rp_min(held, size - rp_min(size, self->start));
    }
    if (held / H5Tget_size(stored) < (uint64_t)H5Sget_simple_extent_npoints(self->space))
        return rp_fail(error, RP_INVALID, "%s is damaged at %s: it holds %" PRIu64 " bytes, too few for %s",
                       self->file->name, self->name, held, array_text(&reader->array).text);

    const hsize_t count = self->whole.sides[0];
    const bool is_one_run = !view->frames || view->frames[count - 1] - view->frames[0] == count - 1;
    if (lies_in_source && is_one_run && view->factor == 0 && H5Tequal(stored, view->type) > 0) {
        self->start += view->frames ? view->frames[0] * (box_bytes(self, self->whole.sides) / count) : 0;
        self->decoder.read = read_in_place;
        self->decoder.prepare = NULL;
        self->decoder.any_order = self->decoder.concurrent = true;
    }
    return true;
}

/* Narrows the reading to what the index chooses. A list of frames is thinned, and needs no step. */
static bool select_part(struct hdf5_decoder *self, struct reader *reader, struct rp_error *error)
{
    if (!reader_find_part(reader, error))
        return false;
    for (unsigned axis = 0; axis < self->rank; axis++) {
        const struct progression taken =
            progression_ascending(reader->part.taken[reader->array.fortran ? self->rank - 1 - axis : axis]);
        self->whole.sides[axis] = taken.count;
        if (axis == 0 && self->view.frames) {
            for (uint64_t each = 0; each < taken.count; each++)
                self->view.frames[each] = self->view.frames[taken.first + each * (uint64_t)taken.step];
        } else {
            self->first[axis] = taken.first;
            self->step[axis] = taken.count > 1 ? (uint64_t)taken.step : 1;
        }
    }
    return self->decoder.selects = true;
}

static bool plan(struct hdf5_decoder *self, struct reader *reader, struct rp_error *error)
{
    struct rp_error cause;
    if (!(self->dataset = hdf5_dataset_open(&self->links, self->view.dataset, &cause)))
        return rp_fail(error, cause.code, "%s#%s is %.400s", self->file->name, self->name, cause.message);
    const struct hdf5_storage *storage = hdf5_dataset_storage(self->dataset);
    if (box_bytes(self, self->whole.sides) == 0)
        return true;
    if (!storage->is_virtual && storage->chunk_rank == 0 && !plan_plain(self, reader, error))
        return false;
    if (reader->index.count > 0 && !self->decoder.any_order && self->rank == reader->array.rank &&
        !select_part(self, reader, error))
        return false;
    const uint64_t bytes = box_bytes(self, self->whole.sides);
    if (storage->has_gaps)
        rp_note(&reader->notes,
                "%s#%s is a virtual dataset with no source for some samples, which hold its fill value",
                self->file->name, self->name);
    if ((storage->is_sparse || storage->has_gaps) &&
        !reader_check_limit(reader, bytes, "only partly written", error))
        return false;
    if (storage->chunk_rank > 0)
        return plan_chunked(self, reader, storage, error);
    grow(self, one_sample, SMALL_BLOCK_BYTES, self->slab);
    return true;
}

bool hdf5_begin_decoding(struct reader *reader, const char *name, const struct hdf5_view *view,
                         struct hdf5_links *links, struct rp_error *error)
{
    struct hdf5_decoder *self = malloc(sizeof *self);
    if (!self) {
        hdf5_view_free(view);
        hdf5_links_free(links);
        return rp_out_of_memory(error);
    }
    const rowpipe_array *array = &view->array;
    const hid_t space = H5Dget_space(view->dataset);
    const bool is_empty = rowpipe_array_bytes(array) == 0; /* MATLAB then stores something else */
    *self = (struct hdf5_decoder){
        .decoder = {.prepare = prepare_slabs,
                    .read = read_slabs,
                    .release = release,
                    .check_other_files = check_other_files},
        .file = &reader->source.file,
        .view = *view,
        .links = *links,
        .space = space,
        .rank = is_empty ? array->rank : (unsigned)H5Sget_simple_extent_ndims(space),
        .sample_size = H5Tget_size(view->type),
        .spool.descriptor = -1,
    };
    memcpy(self->step, one_sample, sizeof self->step);
    snprintf(self->name, sizeof self->name, "%s", name);
    for (unsigned axis = 0; axis < self->rank; axis++)
        self->whole.sides[axis] = array->shape[array->fortran ? array->rank - 1 - axis : axis];
    /* The first refuses a shape whose size would overflow. */
    return flat_begin_decoding(reader, &self->decoder, error) && plan(self, reader, error);
}
