#include "client/cli/formats/hdf5/dataset.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/hdf5/chunks.h"
#include "client/cli/formats/hdf5/endless.h"
#include "client/cli/formats/hdf5/objects.h"
#include "common/util.h"

#define VIRTUAL_DATASET "a virtual dataset over "

enum {
    MOST_NESTING = 8,
    OPEN_SOURCES = 16, /* enough for a detector's modules, which each frame takes in turn */
    WIDEST_GAP = 1000, /* in a series of numbered sources, that is told from its end */
    MOST_MAPPINGS = 1 << 20,
};

/* The samples that `from` selects in a source are, in order, those that `to` selects in the virtual dataset.
 */
struct mapping {
    char *file, *path;
    hid_t from, to;
    hsize_t first, last; /* of `to`, on the first axis */
};

struct open_source {
    size_t mapping; /* one that names it */
    struct hdf5_dataset *dataset;
};

struct hdf5_dataset {
    hid_t id, creation, space;
    struct hdf5_storage storage;
    struct hdf5_links *links;
    unsigned depth, sources_opened;
    struct mapping *mappings;
    size_t count;
    size_t unpacked_bytes; /* what its codec gives for a chunk; 0 if that goes on to another */
    uint64_t mapped;       /* samples */
    struct open_source sources[OPEN_SOURCES];
};

static struct hdf5_dataset *open_dataset(struct hdf5_links *links, hid_t id, unsigned depth,
                                         struct rp_error *error);

/* ---- Sources ---- */

static void fail_in_source(const struct mapping *mapping, const char *cause, struct rp_error *error)
{
    rp_error_set(error, RP_INVALID, VIRTUAL_DATASET "%.100s#%.80s (%.200s)", mapping->file, mapping->path,
                 cause);
}

static struct hdf5_dataset *open_source(const struct hdf5_dataset *self, const struct mapping *mapping,
                                        struct rp_error *error)
{
    SCOPED_TARGET target = hdf5_follow_source(self->links, self->id, mapping->file, mapping->path);
    if (target.object < 0) {
        rp_error_set(error, RP_INVALID, VIRTUAL_DATASET "%s", target.what);
        return NULL;
    }
    const char *unreadable =
        H5Iget_type(target.object) == H5I_DATASET ? hdf5_describe_storage(target.object) : "no dataset";
    if (!unreadable && self->depth == MOST_NESTING)
        unreadable = "its sources loop, or nest more than 8 deep";
    if (unreadable) {
        fail_in_source(mapping, unreadable, error);
        return NULL;
    }
    struct rp_error inner;
    struct hdf5_dataset *source = open_dataset(self->links, target.object, self->depth + 1, &inner);
    if (!source && !strncmp(inner.message, VIRTUAL_DATASET, strlen(VIRTUAL_DATASET)))
        *error = inner;
    else if (!source)
        fail_in_source(mapping, inner.message, error);
    return source;
}

/* It stays open until other sources need its place. */
static struct hdf5_dataset *source_of(struct hdf5_dataset *self, size_t index, struct rp_error *error)
{
    const struct mapping *mapping = &self->mappings[index];
    for (const struct open_source *open = self->sources; open < self->sources + OPEN_SOURCES; open++)
        if (open->dataset && !strcmp(self->mappings[open->mapping].file, mapping->file) &&
            !strcmp(self->mappings[open->mapping].path, mapping->path))
            return open->dataset;
    struct open_source *oldest = &self->sources[self->sources_opened++ % OPEN_SOURCES];
    hdf5_dataset_close(oldest->dataset);
    *oldest = (struct open_source){index, open_source(self, mapping, error)};
    return oldest->dataset;
}

/* ---- Mappings ---- */

/* In a source's name, %b is the number of the block, and %% is a per cent sign. */
static char *source_name(ssize_t (*get)(hid_t, size_t, char *, size_t), hid_t creation, size_t index,
                         uint64_t block)
{
    char pattern[PATH_MAX] = "", *name = NULL;
    size_t size;
    get(creation, index, pattern, sizeof pattern - 1);
    FILE *stream = open_memstream(&name, &size);
    if (!stream)
        return NULL;
    for (const char *at = pattern; *at; at++)
        if (*at == '%' && at[1] && *++at == 'b')
            fprintf(stream, "%" PRIu64, block);
        else
            fputc(*at, stream);
    fclose(stream);
    return name;
}

static void merge_storage(struct hdf5_storage *storage, const struct hdf5_storage *source)
{
    storage->is_filtered |= source->is_filtered;
    storage->is_sparse |= source->is_sparse;
    storage->has_gaps |= source->has_gaps;
    if (storage->chunk_rank == 0) {
        storage->chunk_rank = source->chunk_rank;
        memcpy(storage->chunk, source->chunk, sizeof storage->chunk);
    }
}

/* The file keeps a source's selection, but not its shape. */
static bool fit_source(struct mapping *mapping, hid_t source_space)
{
    if (H5Sget_select_type(mapping->from) == H5S_SEL_ALL) {
        hdf5_close(&mapping->from);
        mapping->from = H5Scopy(source_space);
    }
    return H5Sget_simple_extent_ndims(mapping->from) == H5Sget_simple_extent_ndims(source_space) &&
           H5Sextent_copy(mapping->from, source_space) >= 0 && H5Sselect_valid(mapping->from) > 0 &&
           H5Sget_select_npoints(mapping->from) == H5Sget_select_npoints(mapping->to);
}

static bool add_mapping(struct hdf5_dataset *self, size_t index, hid_t from, hid_t to, uint64_t block,
                        struct rp_error *error)
{
    if (self->count == MOST_MAPPINGS)
        return rp_fail(error, RP_LIMIT, VIRTUAL_DATASET "more than %d parts", MOST_MAPPINGS);
    struct mapping *mappings = reallocarray(self->mappings, self->count + 1, sizeof *mappings);
    if (!mappings)
        return rp_out_of_memory(error);
    self->mappings = mappings;
    struct mapping *mapping = &mappings[self->count++];
    hsize_t first[H5S_MAX_RANK] = {0}, last[H5S_MAX_RANK] = {0};
    H5Sget_select_bounds(to, first, last);
    *mapping = (struct mapping){source_name(H5Pget_virtual_filename, self->creation, index, block),
                                source_name(H5Pget_virtual_dsetname, self->creation, index, block),
                                H5Scopy(from),
                                H5Scopy(to),
                                first[0],
                                last[0]};
    if (!mapping->file || !mapping->path)
        return rp_out_of_memory(error);
    const struct hdf5_dataset *source = source_of(self, self->count - 1, error);
    if (!source)
        return false;
    if (H5Sget_select_npoints(to) == 0) /* and `from` may then be endless still */
        return true;
    if (!fit_source(mapping, source->space)) {
        fail_in_source(mapping, "its shape does not hold the samples that are taken from it", error);
        return false;
    }
    merge_storage(&self->storage, &source->storage);
    self->mapped += (uint64_t)H5Sget_select_npoints(to);
    return true;
}

/* Even one that cannot be opened. */
static bool has_source(const struct hdf5_dataset *self, size_t index, uint64_t block)
{
    char *file = source_name(H5Pget_virtual_filename, self->creation, index, block);
    char *path = source_name(H5Pget_virtual_dsetname, self->creation, index, block);
    bool exists = false;
    if (file && path) {
        SCOPED_TARGET target = hdf5_follow_source(self->links, self->id, file, path);
        exists = !target.is_missing;
    }
    free(file);
    free(path);
    return exists;
}

/* The library ends a growing dataset before the first source that it cannot open. */
static bool fail_cut_short(const struct mapping *mapping, struct rp_error *error)
{
    fail_in_source(mapping,
                   "its length is not known while that file is being written; name that file instead", error);
    return false;
}

/* An endless one is cut to the dataset's extent. Its source is endless too, or there is one for each block.
 */
static bool add_stored_mapping(struct hdf5_dataset *self, size_t index, struct rp_error *error)
{
    SCOPED_HID from = H5Pget_virtual_srcspace(self->creation, index);
    SCOPED_HID to = H5Pget_virtual_vspace(self->creation, index);
    if (from < 0 || to < 0 || H5Sget_simple_extent_ndims(to) != H5Sget_simple_extent_ndims(self->space))
        return rp_fail(error, RP_INVALID, "a damaged virtual dataset");
    const struct endless_slab from_slab = endless_slab_of(from), to_slab = endless_slab_of(to);
    H5Sextent_copy(to, self->space);
    if (to_slab.axis < 0)
        return add_mapping(self, index, from, to, 0, error);
    const hsize_t slices = endless_count_slices(&to_slab, to), per_block = to_slab.block[to_slab.axis];
    if (from_slab.axis >= 0) {
        endless_select_slices(from, from_slab, 0, slices);
        endless_select_slices(to, to_slab, 0, slices);
        if (!add_mapping(self, index, from, to, 0, error))
            return false;
        const struct hdf5_dataset *source = source_of(self, self->count - 1, error);
        return source && (slices >= endless_count_slices(&from_slab, source->space) ||
                          fail_cut_short(&self->mappings[self->count - 1], error));
    }
    hsize_t block = 0;
    for (; block * per_block < slices; block++) {
        endless_select_slices(to, to_slab, block, rp_min(per_block, slices - block * per_block));
        if (!add_mapping(self, index, from, to, block, error))
            return false;
    }
    bool has_later = block == 0;
    for (hsize_t later = block; !has_later && later <= block + WIDEST_GAP; later++)
        has_later = has_source(self, index, later);
    H5Sselect_none(to); /* adding the next source then only tells what is wrong with it */
    return !has_later || (add_mapping(self, index, from, to, block, error) &&
                          fail_cut_short(&self->mappings[self->count - 1], error));
}

static bool inspect_virtual(struct hdf5_dataset *self, struct rp_error *error)
{
    size_t count = 0;
    H5Pget_virtual_count(self->creation, &count);
    for (size_t index = 0; index < count; index++)
        if (!add_stored_mapping(self, index, error))
            return false;
    self->storage.is_virtual = true;
    self->storage.has_gaps |= self->mapped < (uint64_t)H5Sget_simple_extent_npoints(self->space);
    return true;
}

/* ---- Any dataset ---- */

static bool inspect_chunked(struct hdf5_dataset *self, struct rp_error *error)
{
    struct hdf5_storage *storage = &self->storage;
    const int rank = H5Pget_chunk(self->creation, H5S_MAX_RANK, storage->chunk);
    bool is_sound = rank > 0 && rank == H5Sget_simple_extent_ndims(self->space);
    for (int axis = 0; is_sound && axis < rank; axis++)
        is_sound = storage->chunk[axis] > 0;
    if (!is_sound)
        return rp_fail(error, RP_INVALID, "damaged in the shape of its chunks");
    storage->chunk_rank = (unsigned)rank;
    unsigned codecs = 0;
    for (int each = 0; each < H5Pget_nfilters(self->creation); each++) {
        char name[40] = "";
        const H5Z_filter_t filter =
            H5Pget_filter2(self->creation, (unsigned)each, NULL, NULL, NULL, sizeof name - 1, name, NULL);
        if (H5Zfilter_avail(filter) <= 0)
            return rp_fail(error, RP_INVALID,
                           "packed by the HDF5 filter '%s' (number %d); put its plugin in HDF5_PLUGIN_PATH",
                           name, filter);
        storage->is_filtered = true;
        codecs += filter != H5Z_FILTER_SHUFFLE && filter != H5Z_FILTER_FLETCHER32;
    }
    SCOPED_HID stored = H5Dget_type(self->id);
    self->unpacked_bytes = codecs == 1 && H5Tdetect_class(stored, H5T_VLEN) == 0 ? H5Tget_size(stored) : 0;
    for (int axis = 0; axis < rank; axis++)
        self->unpacked_bytes *= storage->chunk[axis];
    storage->is_sparse =
        !storage->is_filtered && H5Dget_storage_size(self->id) / rp_max(1, H5Tget_size(stored)) <
                                     (uint64_t)H5Sget_simple_extent_npoints(self->space);
    return true;
}

static struct hdf5_dataset *open_dataset(struct hdf5_links *links, hid_t id, unsigned depth,
                                         struct rp_error *error)
{
    struct hdf5_dataset *self = malloc(sizeof *self);
    if (!self) {
        rp_out_of_memory(error);
        return NULL;
    }
    H5Iinc_ref(id);
    *self =
        (struct hdf5_dataset){id, H5Dget_create_plist(id), H5Dget_space(id), .links = links, .depth = depth};
    const H5D_layout_t layout = H5Pget_layout(self->creation);
    if (layout == H5D_VIRTUAL ? inspect_virtual(self, error)
                              : layout != H5D_CHUNKED || inspect_chunked(self, error))
        return self;
    hdf5_dataset_close(self);
    return NULL;
}

struct hdf5_dataset *hdf5_dataset_open(struct hdf5_links *links, hid_t id, struct rp_error *error)
{
    return open_dataset(links, id, 0, error);
}

void hdf5_dataset_close(struct hdf5_dataset *dataset)
{
    if (!dataset)
        return;
    for (size_t each = 0; each < OPEN_SOURCES; each++)
        hdf5_dataset_close(dataset->sources[each].dataset);
    for (size_t each = 0; each < dataset->count; each++) {
        const struct mapping *mapping = &dataset->mappings[each];
        free(mapping->file);
        free(mapping->path);
        hdf5_close(&mapping->from);
        hdf5_close(&mapping->to);
    }
    free(dataset->mappings);
    hdf5_close(&dataset->space);
    hdf5_close(&dataset->creation);
    hdf5_close(&dataset->id);
    free(dataset);
}

const struct hdf5_storage *hdf5_dataset_storage(const struct hdf5_dataset *dataset)
{
    return &dataset->storage;
}

/* ---- Reading ---- */

static bool fail_in_library(struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "%s", hdf5_cause().text);
}

static bool read_stored(const struct hdf5_dataset *self, hid_t type, hid_t in_memory, hid_t in_file,
                        void *data, struct rp_error *error)
{
    const enum chunks_outcome outcome =
        self->storage.is_filtered ? chunks_read(self->id, self->creation, type, in_memory, in_file, data)
                                  : CHUNKS_DECLINED;
    if (outcome != CHUNKS_DECLINED)
        return outcome == CHUNKS_READ || rp_fail(error, RP_INVALID, "a chunk cannot be unpacked");
    hdf5_expect_chunks(self->unpacked_bytes);
    const herr_t status = H5Dread(self->id, type, in_memory, in_file, H5P_DEFAULT, data);
    hdf5_expect_chunks(0);
    return status >= 0 || fail_in_library(error);
}

static bool fill(const struct hdf5_dataset *self, hid_t type, hid_t in_memory, void *data,
                 struct rp_error *error)
{
    void *value = calloc(1, H5Tget_size(type));
    if (!value)
        return rp_out_of_memory(error);
    H5Pget_fill_value(self->creation, type, value); /* zero stays if there is none */
    const bool filled = H5Dfill(value, type, data, type, in_memory) >= 0 || fail_in_library(error);
    free(value);
    return filled;
}

static bool read_mapping(struct hdf5_dataset *self, size_t index, hid_t type, hid_t in_memory, hid_t in_file,
                         void *data, struct rp_error *error)
{
    const struct mapping *mapping = &self->mappings[index];
    if (H5Sget_select_npoints(mapping->to) == 0)
        return true;
    SCOPED_HID to = H5Sselect_project_intersection(in_file, in_memory, mapping->to);
    if (to < 0)
        return fail_in_library(error);
    if (H5Sget_select_npoints(to) == 0)
        return true;
    SCOPED_HID from = H5Sselect_project_intersection(mapping->to, mapping->from, in_file);
    if (from < 0)
        return fail_in_library(error);
    struct hdf5_dataset *source = source_of(self, index, error);
    struct rp_error inner;
    return source && (hdf5_dataset_read(source, type, to, from, data, &inner) ||
                      rp_fail(error, inner.code, "in %.100s, %.300s", mapping->file, inner.message));
}

bool hdf5_dataset_read(struct hdf5_dataset *dataset, hid_t type, hid_t in_memory, hid_t in_file, void *data,
                       struct rp_error *error)
{
    if (!dataset->storage.is_virtual)
        return read_stored(dataset, type, in_memory, in_file, data, error);
    hsize_t first[H5S_MAX_RANK] = {0}, last[H5S_MAX_RANK] = {0};
    H5Sget_select_bounds(in_file, first, last);
    bool read = fill(dataset, type, in_memory, data, error);
    for (size_t each = 0; read && each < dataset->count; each++)
        if (dataset->mappings[each].first <= last[0] && dataset->mappings[each].last >= first[0])
            read = read_mapping(dataset, each, type, in_memory, in_file, data, error);
    return read;
}
