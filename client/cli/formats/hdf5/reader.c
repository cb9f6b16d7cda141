/* Finds the datasets of an HDF5 file, and tells what each holds. */
#include <stdlib.h>

#include "client/cli/bridge.h"
#include "client/cli/formats/hdf5/file.h"
#include "common/util.h"

/* The signature lies at the start, or after a user block of 512 bytes, or 1024, and so on. */
static bool recognise(const struct source *source)
{
    static const char signature[8] = "\x89HDF\r\n\x1a\n";
    const uint64_t size = source->seekable ? source->size : source->head_size;
    for (uint64_t at = 0; at + sizeof signature <= size; at = rp_max(512, 2 * at)) {
        char found[sizeof signature];
        if (at + sizeof found <= source->head_size)
            memcpy(found, source->head + at, sizeof found);
        else if (!file_read_at(&source->file, source->start + at, found, sizeof found, &(struct rp_error){0}))
            return false;
        if (!memcmp(found, signature, sizeof found))
            return true;
    }
    return false;
}

static hid_t open_file(const struct source *source, struct rp_error *error)
{
    SCOPED_HID access = hdf5_access(&source->file);
    const hid_t file = H5Fopen(file_path(&source->file).text, H5F_ACC_RDONLY, access);
    if (file >= 0)
        return file;
    const struct hdf5_cause cause = hdf5_cause();
    rp_error_set(error, RP_INVALID, "%s is %s: %s", source->file.name,
                 strstr(cause.text, "truncated") ? "cut off"
                 : strstr(cause.text, "lock")    ? "being written by another program"
                                                 : "damaged, or not whole",
                 cause.text);
    return file;
}

static herr_t stay_in_file(const char *file, const char *group, const char *other_file, const char *object,
                           unsigned *flags, hid_t access, void *leaves_file) /* NOLINT: the library's type */
{
    *(bool *)leaves_file = true;
    return -1;
}

/* ---- Types ---- */

/* 0 unless the stored type is a real number that one of ours can hold. */
static enum rp_type real_type(hid_t stored)
{
    const size_t size = H5Tget_size(stored);
    const H5T_class_t class = H5Tget_class(stored);
    if (class == H5T_FLOAT && size <= sizeof(double))
        return size > 4 ? RP_F64 : size == 2 && H5Tget_ebias(stored) == 15 ? RP_F16 : RP_F32;
    if (class != H5T_INTEGER && class != H5T_ENUM)
        return 0;
    SCOPED_HID boolean = hdf5_type(RP_BOOL, NULL, NULL);
    if (H5Tequal(stored, boolean) > 0)
        return RP_BOOL;
    const char kind = H5Tget_sign(stored) == H5T_SGN_NONE ? 'u' : 'i';
    for (enum rp_type type = RP_I8; type <= RP_U64; type++)
        if (rp_type_info(type)->kind == kind && rp_type_size(type) >= size)
            return type;
    return 0;
}

/* Those of h5py, MATLAB and others. */
static const char *const part_names[][2] = {{"r", "i"}, {"real", "imag"}, {"re", "im"}, {"Real", "Imag"}};

/* The names of a complex type's parts, or NULL for any other type. */
static const char *const *find_parts(hid_t stored)
{
    if (H5Tget_class(stored) != H5T_COMPOUND || H5Tget_nmembers(stored) != 2)
        return NULL;
    for (size_t each = 0; each < RP_COUNT(part_names); each++)
        if (H5Tget_member_index(stored, part_names[each][0]) >= 0 &&
            H5Tget_member_index(stored, part_names[each][1]) >= 0)
            return part_names[each];
    return NULL;
}

static enum rp_type sample_type(hid_t stored)
{
    if (!find_parts(stored))
        return real_type(stored);
    SCOPED_HID first = H5Tget_member_type(stored, 0);
    SCOPED_HID second = H5Tget_member_type(stored, 1);
    const enum rp_type part = real_type(first);
    return part && part == real_type(second) ? rp_working_type(true, rp_type_info(part)->needs_double) : 0;
}

static hid_t memory_type(hid_t dataset, enum rp_type type)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    if (H5Tget_class(stored) == H5T_ENUM)
        return H5Tget_native_type(stored, H5T_DIR_ASCEND);
    const char *const *parts = find_parts(stored);
    return parts ? hdf5_type(type, parts[0], parts[1])
                 : hdf5_type(type == RP_BOOL ? RP_U8 : type, NULL, NULL);
}

static const char *unreadable_type(hid_t stored)
{
    switch (H5Tget_class(stored)) {
    case H5T_STRING:
        return "text";
    case H5T_COMPOUND:
        return "a table of records";
    case H5T_REFERENCE:
        return "an array of references";
    case H5T_VLEN:
        return "a ragged array";
    case H5T_ARRAY:
        return "an array of arrays";
    case H5T_FLOAT:
    case H5T_INTEGER:
        return "an array of numbers wider than 64 bits";
    default:
        return "an array of opaque values";
    }
}

/* ---- Datasets. Each of these returns NULL, or what the object is instead of a numeric array. ---- */

static const char *describe_dataset(hid_t dataset, rowpipe_array *array)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    SCOPED_HID space = H5Dget_space(dataset);
    SCOPED_HID creation = H5Dget_create_plist(dataset);
    const enum rp_type type = sample_type(stored);
    if (!type)
        return unreadable_type(stored);
    if (H5Pget_layout(creation) == H5D_VIRTUAL)
        return "a virtual dataset, kept in other files";
    if (H5Pget_external_count(creation) > 0)
        return "a dataset kept in other files";
    if (H5Sget_simple_extent_type(space) == H5S_NULL)
        return "a dataset with no shape";
    if (H5Sget_simple_extent_ndims(space) > RP_MAX_DIMENSIONS)
        return "an array of more than 8 axes";

    hsize_t extents[RP_MAX_DIMENSIONS];
    const int rank = H5Sget_simple_extent_dims(space, extents, NULL);
    H5D_space_status_t status;
    if (rank < 0 || H5Dget_space_status(dataset, &status) < 0)
        return "a damaged dataset";
    if (status == H5D_SPACE_STATUS_NOT_ALLOCATED && H5Sget_simple_extent_npoints(space) != 0)
        return "a dataset that was never written";
    *array = (rowpipe_array){.type = (rowpipe_type)type, .rank = (unsigned)rank};
    for (int axis = 0; axis < rank; axis++)
        array->shape[axis] = extents[axis];
    return NULL;
}

struct matlab_class {
    char text[16];
};

static struct matlab_class matlab_class(hid_t object)
{
    struct matlab_class class = {""};
    SCOPED_HID attribute = H5Aopen(object, "MATLAB_class", H5P_DEFAULT);
    SCOPED_HID space = H5Aget_space(attribute);
    SCOPED_HID stored = H5Aget_type(attribute);
    SCOPED_HID text = H5Tcopy(stored);
    if (H5Sget_simple_extent_npoints(space) == 1 && H5Tget_class(text) == H5T_STRING &&
        H5Tis_variable_str(text) == 0 && H5Tset_size(text, sizeof class.text - 1) >= 0)
        H5Aread(attribute, text, class.text);
    return class;
}

/* An empty array is stored as a list of its extents. */
static const char *describe_empty(hid_t dataset, enum rp_type type, rowpipe_array *array)
{
    const uint64_t rank = array->shape[0];
    if (array->rank != 1 || rank > RP_MAX_DIMENSIONS ||
        H5Dread(dataset, H5T_NATIVE_UINT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, array->shape) < 0)
        return "a damaged empty array";
    array->type = (rowpipe_type)type;
    array->rank = (unsigned)rank;
    return rowpipe_array_bytes(array) ? "a damaged empty array" : NULL;
}

static const char *describe_variable(hid_t dataset, rowpipe_array *array)
{
    const struct matlab_class class = matlab_class(dataset);
    enum rp_type type = RP_BOOL;
    if (!strcmp(class.text, "double") || !strcmp(class.text, "single"))
        type = class.text[0] == 'd' ? RP_F64 : RP_F32;
    else if (!strcmp(class.text, "char"))
        return "text";
    else if (!strcmp(class.text, "cell"))
        return "a cell array";
    else if (!strcmp(class.text, "struct"))
        return "an empty struct";
    else if (!class.text[0])
        return "a field of a struct array";
    else if (strcmp(class.text, "logical") != 0 && !rp_type_parse(class.text, &type, &(struct rp_error){0}))
        return "an object";

    const char *unreadable = describe_dataset(dataset, array);
    if (unreadable)
        return unreadable;
    array->fortran = true;
    if (H5Aexists(dataset, "MATLAB_empty") > 0)
        return describe_empty(dataset, type, array);
    if (!rp_type_is_complex(type_of(array)))
        array->type = (rowpipe_type)type;
    const struct rp_shape stored = shape_of(array);
    for (unsigned axis = 0; axis < stored.rank; axis++)
        array->shape[axis] = stored.extents[stored.rank - 1 - axis];
    return NULL;
}

/* ---- The walk ---- */

struct walk {
    struct reader *reader;
    enum hdf5_dialect dialect;
    const char *through; /* the soft link by which the group was reached, if any */
    char *closed;        /* the latest group whose members are no arrays of their own */
    struct rp_error *error;
};

enum { GO_ON, FAILED }; /* the library's own failures are negative */

static void replace(char *text, char old, char new)
{
    while ((text = strchr(text, old)))
        *text++ = new;
}

static bool walk_group(struct walk *walk, hid_t group);

static bool add(struct walk *walk, char *path, const rowpipe_array *array, const char *unreadable)
{
    if (walk->dialect == HDF5_MATLAB)
        replace(++path, '/', '.');
    return contents_add(&walk->reader->contents, path, unreadable ? NULL : array, unreadable, walk->error);
}

static bool close_group(struct walk *walk, const char *path)
{
    free(walk->closed);
    return (walk->closed = strdup(path)) || rp_out_of_memory(walk->error);
}

static bool is_closed(const struct walk *walk, const char *path)
{
    const size_t length = walk->closed ? strlen(walk->closed) : 0;
    return length && !strncmp(path, walk->closed, length) && path[length] == '/';
}

static bool visit_group(struct walk *walk, hid_t group, char *path, bool is_soft)
{
    if (walk->dialect == HDF5_MATLAB) {
        if (!strcmp(matlab_class(group).text, "struct"))
            return true;
        const bool is_sparse = H5Aexists(group, "MATLAB_sparse") > 0;
        return close_group(walk, path) && add(walk, path, NULL, is_sparse ? "a sparse array" : "an object");
    }
    /* The library enters each group once, and follows no soft link. Following just one cannot go in circles.
     */
    if (!is_soft || walk->through)
        return true;
    return walk_group(&(struct walk){walk->reader, HDF5_PLAIN, path, NULL, walk->error}, group);
}

static bool visit_path(struct walk *walk, hid_t group, const char *name, char *path, bool is_soft)
{
    const bool is_matlab = walk->dialect == HDF5_MATLAB;
    if (is_closed(walk, path) || (is_matlab && name[0] == '#')) /* #refs# holds the insides of cells */
        return true;
    bool leaves_file = false;
    SCOPED_HID access = H5Pcreate(H5P_LINK_ACCESS);
    H5Pset_elink_cb(access, stay_in_file, &leaves_file);
    SCOPED_HID object = H5Oopen(group, name, access);
    if (object < 0 && !leaves_file && !is_soft)
        return hdf5_damaged(walk->reader->source.file.name, path, walk->error);
    if (object < 0)
        return add(walk, path, NULL, leaves_file ? "a link to another file" : "a link to nothing");
    if (H5Iget_type(object) == H5I_GROUP)
        return visit_group(walk, object, path, is_soft);
    rowpipe_array array;
    return H5Iget_type(object) != H5I_DATASET ||
           add(walk, path, &array, (is_matlab ? describe_variable : describe_dataset)(object, &array));
}

static herr_t visit(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    struct walk *walk = context;
    char *path = NULL;
    const bool visited = asprintf(&path, "%s/%s", walk->through ? walk->through : "", name) < 0
                             ? rp_out_of_memory(walk->error)
                             : visit_path(walk, group, name, path, link->type == H5L_TYPE_SOFT);
    free(path);
    return visited ? GO_ON : FAILED;
}

static bool walk_group(struct walk *walk, hid_t group)
{
    const herr_t outcome = H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, visit, walk);
    free(walk->closed);
    return outcome < 0 ? hdf5_damaged(walk->reader->source.file.name, "its list of names", walk->error)
                       : outcome == GO_ON;
}

bool hdf5_list(struct reader *reader, enum hdf5_dialect dialect, struct rp_error *error)
{
    SCOPED_HID file = open_file(&reader->source, error);
    return file >= 0 && walk_group(&(struct walk){reader, dialect, .error = error}, file);
}

bool hdf5_begin_reading(struct reader *reader, const struct entry *entry, enum hdf5_dialect dialect,
                        struct rp_error *error)
{
    SCOPED_HID file = open_file(&reader->source, error);
    if (file < 0)
        return false;
    char *path = strdup(entry->name);
    if (!path)
        return rp_out_of_memory(error);
    if (dialect == HDF5_MATLAB)
        replace(path, '.', '/');
    SCOPED_HID dataset = H5Dopen2(file, path, H5P_DEFAULT);
    free(path);
    if (dataset < 0)
        return hdf5_damaged(reader->source.file.name, entry->name, error);
    reader->array = entry->array;
    SCOPED_HID type = memory_type(dataset, type_of(&reader->array));
    return hdf5_begin_decoding(reader, entry->name, dataset, type, error);
}

static bool list(struct reader *reader, struct rp_error *error)
{
    return hdf5_list(reader, HDF5_PLAIN, error);
}

static bool begin_reading(struct reader *reader, const struct entry *entry, struct rp_error *error)
{
    return hdf5_begin_reading(reader, entry, HDF5_PLAIN, error);
}

const struct format hdf5_format = {
    .name = "HDF5",
    .extensions = {".h5", ".hdf5"},
    .needs_seeking = true,
    .recognise = recognise,
    .list = list,
    .begin_reading = begin_reading,
    .begin_writing = hdf5_begin_writing,
};
