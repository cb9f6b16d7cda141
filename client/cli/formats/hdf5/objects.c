#include "client/cli/formats/hdf5/objects.h"

#include <stdlib.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/hdf5/attributes.h"
#include "common/util.h"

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

bool hdf5_is_record(hid_t stored)
{
    return H5Tget_class(stored) == H5T_COMPOUND && !sample_type(stored);
}

hid_t hdf5_field_type(hid_t stored, enum rp_type type)
{
    if (H5Tget_class(stored) == H5T_ARRAY) {
        hsize_t extents[H5S_MAX_RANK];
        SCOPED_HID element = H5Tget_super(stored);
        SCOPED_HID sample = hdf5_field_type(element, type);
        const int rank = H5Tget_array_dims2(stored, extents);
        return H5Tarray_create2(sample, (unsigned)rank, extents);
    }
    if (H5Tget_class(stored) == H5T_ENUM)
        return H5Tget_native_type(stored, H5T_DIR_ASCEND);
    const char *const *parts = find_parts(stored);
    return parts ? hdf5_type(type, parts[0], parts[1])
                 : hdf5_type(type == RP_BOOL ? RP_U8 : type, NULL, NULL);
}

hid_t hdf5_memory_type(hid_t dataset, enum rp_type type)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    return hdf5_field_type(stored, type);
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

const char *hdf5_describe_storage(hid_t dataset)
{
    SCOPED_HID space = H5Dget_space(dataset);
    SCOPED_HID creation = H5Dget_create_plist(dataset);
    if (H5Pget_external_count(creation) > 0)
        return "a dataset kept in raw files";
    if (H5Sget_simple_extent_type(space) == H5S_NULL)
        return "a dataset with no shape";
    H5D_space_status_t status = H5D_SPACE_STATUS_ALLOCATED;
    if (space < 0 || (H5Pget_layout(creation) != H5D_VIRTUAL && H5Dget_space_status(dataset, &status) < 0))
        return "a damaged dataset";
    if (status == H5D_SPACE_STATUS_NOT_ALLOCATED && H5Sget_simple_extent_npoints(space) != 0)
        return "a dataset that was never written";
    return NULL;
}

const char *hdf5_describe_field(hid_t dataset, hid_t stored, rowpipe_array *array)
{
    const bool adds_axes = H5Tget_class(stored) == H5T_ARRAY;
    SCOPED_HID element = adds_axes ? H5Tget_super(stored) : H5Tcopy(stored);
    const enum rp_type type = sample_type(element);
    const char *unreadable = type ? hdf5_describe_storage(dataset) : unreadable_type(element);
    if (unreadable)
        return unreadable;
    SCOPED_HID space = H5Dget_space(dataset);
    hsize_t extents[2 * H5S_MAX_RANK];
    int rank = H5Sget_simple_extent_dims(space, extents, NULL);
    if (rank < 0)
        return "a damaged dataset";
    if (adds_axes)
        rank += H5Tget_array_dims2(stored, extents + rank);
    if (rank > RP_MAX_DIMENSIONS)
        return "an array of more than 8 axes";
    *array = (rowpipe_array){.type = (rowpipe_type)type, .rank = (unsigned)rank};
    for (int axis = 0; axis < rank; axis++)
        array->shape[axis] = extents[axis];
    return NULL;
}

static const char *describe_dataset(hid_t dataset, rowpipe_array *array)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    return H5Tget_class(stored) == H5T_ARRAY ? unreadable_type(stored)
                                             : hdf5_describe_field(dataset, stored, array);
}

static struct hdf5_word matlab_class(hid_t object)
{
    return hdf5_attribute_word(object, "MATLAB_class");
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
    const struct hdf5_word class = matlab_class(dataset);
    enum rp_type type = RP_BOOL;
    if (!strcmp(class.text, "double") || !strcmp(class.text, "canonical empty"))
        type = RP_F64;
    else if (!strcmp(class.text, "single"))
        type = RP_F32;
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

const char *hdf5_describe_dataset(hid_t dataset, enum hdf5_dialect dialect, rowpipe_array *array)
{
    return (dialect == HDF5_MATLAB ? describe_variable : describe_dataset)(dataset, array);
}

const char *hdf5_describe_group(hid_t group, enum hdf5_dialect dialect)
{
    if (dialect != HDF5_MATLAB || !strcmp(matlab_class(group).text, "struct"))
        return NULL;
    return H5Aexists(group, "MATLAB_sparse") > 0 ? "a sparse array" : "an object";
}

const char *hdf5_describe_variable(hid_t object, rowpipe_array *array)
{
    if (H5Iget_type(object) == H5I_DATASET)
        return describe_variable(object, array);
    const char *unreadable = hdf5_describe_group(object, HDF5_MATLAB);
    return unreadable ? unreadable : "a struct array";
}

/* ---- Text ---- */

static bool is_matlab_text_or_empty(hid_t object)
{
    const struct hdf5_word class = matlab_class(object);
    return !strcmp(class.text, "char") || !strcmp(class.text, "string") ||
           H5Aexists(object, "MATLAB_empty") > 0;
}

/* A cell, like a field of a struct array, is a dataset of references to its members. */
static bool refers_only_to_text(hid_t dataset)
{
    enum { MOST_LABELS = 4096 }; /* each is opened, so a longer cell is taken to hold numbers */
    SCOPED_HID space = H5Dget_space(dataset);
    const hssize_t count = H5Sget_simple_extent_npoints(space);
    hobj_ref_t members[MOST_LABELS];
    if (count < 0 || count > MOST_LABELS ||
        H5Dread(dataset, H5T_STD_REF_OBJ, H5S_ALL, H5S_ALL, H5P_DEFAULT, members) < 0)
        return false;
    for (hssize_t each = 0; each < count; each++) {
        SCOPED_HID member = H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, &members[each]);
        if (!is_matlab_text_or_empty(member))
            return false;
    }
    return true;
}

bool hdf5_holds_no_numbers(hid_t dataset, enum hdf5_dialect dialect)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    SCOPED_HID space = H5Dget_space(dataset);
    if (dialect == HDF5_PLAIN)
        return H5Tget_class(stored) == H5T_STRING || H5Sget_simple_extent_type(space) == H5S_NULL;
    SCOPED_HID creation = H5Dget_create_plist(dataset);
    const bool is_in_file = H5Pget_layout(creation) != H5D_VIRTUAL && H5Pget_external_count(creation) == 0;
    return is_matlab_text_or_empty(dataset) ||
           (H5Tget_class(stored) == H5T_REFERENCE && is_in_file && refers_only_to_text(dataset));
}
