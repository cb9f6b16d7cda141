/* A result is the dataset /result, with where it came from as attributes. */
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "client/cli/array/api_types.h"
#include "client/cli/array/flat.h"
#include "client/cli/array/reorder.h"
#include "client/cli/formats/hdf5/file.h"
#include "common/util.h"

#define HEADER_ROOM (256 * RP_KIB)

bool hdf5_draft_begin(struct hdf5_draft *draft, const struct file *output, uint64_t bytes, size_t user_block,
                      struct rp_error *error)
{
    /* The draft is as long as the file, but sparse. So it meets any `ulimit -f`: here, not in the library. */
    *draft = (struct hdf5_draft){.memory = *output, .bytes = bytes};
    draft->memory.descriptor = memfd_create("hdf5", MFD_CLOEXEC);
    if (draft->memory.descriptor < 0 ||
        ftruncate(draft->memory.descriptor, (off_t)(bytes + HEADER_ROOM)) < 0) {
        file_fail(output, "write", error);
        file_close(&draft->memory);
        return false;
    }
    SCOPED_HID access = hdf5_access(&draft->memory);
    SCOPED_HID creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_meta_block_size(access, 0); /* no gaps, into which small datasets would go */
    H5Pset_small_data_block_size(access, 0);
    H5Pset_userblock(creation, user_block);
    draft->file = H5Fcreate(file_path(&draft->memory).text, H5F_ACC_TRUNC, creation, access);
    return true;
}

void hdf5_draft_dataset(struct hdf5_draft *draft, const char *name, hid_t type, const struct rp_shape *shape)
{
    hsize_t extents[RP_MAX_DIMENSIONS] = {0};
    for (unsigned axis = 0; axis < shape->rank; axis++)
        extents[axis] = shape->extents[axis];
    SCOPED_HID space = H5Screate_simple((int)shape->rank, extents, NULL);
    SCOPED_HID creation = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER);
    H5Pset_obj_track_times(creation, false); /* the same result gives the same bytes */
    SCOPED_HID link = H5Pcreate(H5P_LINK_CREATE);
    H5Pset_create_intermediate_group(link, true);
    const hid_t dataset = H5Dcreate2(draft->file, name, type, space, link, creation, H5P_DEFAULT);
    draft->datasets[draft->count++] = dataset;
    draft->failed |= dataset < 0;
}

void hdf5_draft_attribute(struct hdf5_draft *draft, const char *name, hid_t type, hsize_t count,
                          const void *values)
{
    SCOPED_HID space = H5Screate_simple(count > 0, &count, NULL);
    SCOPED_HID attribute =
        H5Acreate2(draft->datasets[draft->count - 1], name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    draft->failed |= H5Awrite(attribute, type, values) < 0;
}

/* Writing one sample gives a dataset its place, at the end of the file. */
static bool place(hid_t dataset)
{
    static const hsize_t origin[RP_MAX_DIMENSIONS];
    static const double zero[2];
    SCOPED_HID type = H5Dget_type(dataset);
    SCOPED_HID space = H5Dget_space(dataset);
    SCOPED_HID one = H5Screate(H5S_SCALAR);
    const hssize_t samples = H5Sget_simple_extent_npoints(space);
    if (samples > 1)
        H5Sselect_elements(space, H5S_SELECT_SET, 1, origin);
    return samples == 0 || H5Dwrite(dataset, type, one, space, H5P_DEFAULT, zero) >= 0;
}

/* Returns the size of the header, or 0 unless the datasets fill the rest of the file. */
static uint64_t close_draft(struct hdf5_draft *draft)
{
    uint64_t header_size = 0, placed = 0;
    for (unsigned each = 0; each < draft->count; each++) {
        const hid_t dataset = draft->datasets[each];
        draft->failed |= !place(dataset);
        const uint64_t size = H5Dget_storage_size(dataset);
        if (size && !placed)
            header_size = H5Dget_offset(dataset);
        draft->failed |= size && H5Dget_offset(dataset) != header_size + placed;
        placed += size;
        hdf5_close(&dataset);
    }
    draft->failed |= H5Fclose(draft->file) < 0;
    const uint64_t rest = (uint64_t)lseek(draft->memory.descriptor, 0, SEEK_END) - draft->bytes;
    return draft->failed || (placed && rest != header_size) ? 0 : rest;
}

void *hdf5_draft_end(struct hdf5_draft *draft, size_t *size, struct rp_error *error)
{
    void *header = (*size = close_draft(draft)) ? malloc(*size) : NULL;
    if (!header) {
        rp_error_set(error, RP_FAILED, "cannot write %s: the HDF5 library did not lay it out",
                     draft->memory.name);
    } else if (!file_read_at(&draft->memory, 0, header, *size, error)) {
        free(header);
        header = NULL;
    }
    file_close(&draft->memory);
    return header;
}

static void add_texts(struct hdf5_draft *draft, const char *name, hsize_t count, const char *const *texts)
{
    SCOPED_HID text = H5Tcopy(H5T_C_S1);
    H5Tset_size(text, H5T_VARIABLE);
    H5Tset_cset(text, H5T_CSET_UTF8);
    hdf5_draft_attribute(draft, name, text, count, texts);
}

/* ImageJ's HDF5 plugin reads element_size_um. With no unit, that still gives it the proportions. */
static void add_voxel_size(struct hdf5_draft *draft, const rowpipe_result *result,
                           const struct length_unit *unit)
{
    double sides[] = {result->slice_step, fabs(result->down_step), fabs(result->step)};
    hdf5_draft_attribute(draft, "voxel_size", H5T_NATIVE_DOUBLE, RP_COUNT(sides), sides);
    if (unit->name)
        add_texts(draft, "voxel_unit", 0, &unit->name);
    for (size_t each = 0; unit->name && each < RP_COUNT(sides); each++)
        sides[each] *= unit->micrometres;
    hdf5_draft_attribute(draft, "element_size_um", H5T_NATIVE_DOUBLE, RP_COUNT(sides), sides);
}

static void add_attributes(struct hdf5_draft *draft, const struct output *output)
{
    const rowpipe_result *result = output->result;
    if (!output->chain)
        return;
    add_texts(draft, "chain", 0, &output->chain);
    if (result->column_count)
        add_texts(draft, "columns", result->column_count, result->columns);
    if (is_volume(result))
        add_voxel_size(draft, result, &output->storage.unit);
    if (result->height) {
        hdf5_draft_attribute(draft, "down_axis", H5T_NATIVE_INT, 0, &(int){(int)result->axes.down});
        hdf5_draft_attribute(draft, "down_start", H5T_NATIVE_DOUBLE, 0, &result->down_start);
        hdf5_draft_attribute(draft, "down_step", H5T_NATIVE_DOUBLE, 0, &result->down_step);
    }
    if (result->axes.count)
        hdf5_draft_attribute(draft, "axis", H5T_NATIVE_INT, 0, &(int){(int)result->axes.across});
    if (result->axes.count && !has_named_axis(result)) {
        hdf5_draft_attribute(draft, "start", H5T_NATIVE_DOUBLE, 0, &result->start);
        hdf5_draft_attribute(draft, "step", H5T_NATIVE_DOUBLE, 0, &result->step);
    }
}

static void add_array(struct hdf5_draft *draft, const char *path, const rowpipe_array *array)
{
    const struct rp_shape shape = shape_of(array);
    SCOPED_HID type = hdf5_type(type_of(array), "r", "i");
    hdf5_draft_dataset(draft, path, type, &shape);
}

static uint64_t companions_bytes(const struct output *output)
{
    uint64_t bytes = 0;
    for (size_t each = 0; each < output->companion_count; each++)
        bytes += rowpipe_array_bytes(&output->companions[each].array);
    return bytes;
}

/* Takes over the header, and returns it with their samples after it. */
static void *append_companions(void *header, size_t *size, const struct output *output,
                               struct rp_error *error)
{
    char *longer = realloc(header, *size + companions_bytes(output));
    if (!longer) {
        free(header);
        rp_out_of_memory(error);
        return NULL;
    }
    for (size_t each = 0; each < output->companion_count; each++) {
        const rowpipe_array *array = &output->companions[each].array;
        memcpy(longer + *size, array->data, rowpipe_array_bytes(array));
        *size += rowpipe_array_bytes(array);
    }
    return longer;
}

/* All that comes before the result's samples. */
static void *make_header(const struct writer *writer, size_t *size, struct rp_error *error)
{
    const struct output *output = &writer->output;
    const rowpipe_array *array = &output->result->array;
    struct hdf5_draft draft;
    if (!hdf5_draft_begin(&draft, &writer->sink.output, companions_bytes(output) + rowpipe_array_bytes(array),
                          0, error))
        return NULL;
    for (size_t each = 0; each < output->companion_count; each++) {
        const struct companion *companion = &output->companions[each];
        add_array(&draft, companion->path, &companion->array);
        if (companion->units)
            add_texts(&draft, "units", 0, &companion->units);
    }
    add_array(&draft, output->dataset ? output->dataset : "result", array);
    add_attributes(&draft, output);
    void *header = hdf5_draft_end(&draft, size, error);
    return header ? append_companions(header, size, output, error) : NULL;
}

/* HDF5 has only C order. */
static bool encode_reordered(struct writer *writer, const struct file *samples, struct rp_error *error)
{
    size_t size;
    struct file reordered = {.descriptor = -1};
    void *header = make_header(writer, &size, error);
    const bool written = header && reorder(&writer->output.result->array, samples, &reordered, error) &&
                         file_write(&writer->sink.file, header, size, error) &&
                         file_copy(&reordered, &writer->sink.file, error);
    file_close(&reordered);
    free(header);
    return written;
}

bool hdf5_begin_writing(struct writer *writer, struct rp_error *error)
{
    const rowpipe_array *array = &writer->output.result->array;
    if (!sink_check_room(&writer->sink, rowpipe_array_bytes(array), error))
        return false;
    if (needs_reordering(array, false))
        return flat_begin_encoding(writer, encode_reordered, error);
    size_t size;
    void *header = make_header(writer, &size, error);
    const bool begun = header && flat_begin_writing(writer, header, size, error);
    free(header);
    return begun;
}
