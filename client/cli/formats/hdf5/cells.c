#include "client/cli/formats/hdf5/cells.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/hdf5/attributes.h"
#include "client/cli/formats/hdf5/objects.h"
#include "client/cli/formats/members.h"
#include "common/util.h"

enum { MOST_DEPTH = 64, LONGEST_FIELD = 256 };

static bool has_class(hid_t object, const char *class)
{
    return !strcmp(hdf5_attribute_word(object, "MATLAB_class").text, class);
}

/* Its shape as MATLAB shows it, with no rank unless it is a dataset of references of that class. */
static struct rp_shape shape_of_references(hid_t dataset, const char *class)
{
    SCOPED_HID stored = H5Dget_type(dataset);
    SCOPED_HID space = H5Dget_space(dataset);
    const int rank = H5Sget_simple_extent_ndims(space);
    struct rp_shape shape = {0};
    hsize_t extents[RP_MAX_DIMENSIONS];
    if (H5Tget_class(stored) != H5T_REFERENCE || !has_class(dataset, class) || rank > RP_MAX_DIMENSIONS ||
        H5Sget_simple_extent_dims(space, extents, NULL) <= 0)
        return shape;
    shape.rank = (unsigned)rank;
    for (int axis = 0; axis < rank; axis++)
        shape.extents[axis] = extents[rank - 1 - axis];
    return shape;
}

static hid_t open_member(hid_t dataset, const struct rp_shape *shape, uint64_t index)
{
    hsize_t place[RP_MAX_DIMENSIONS];
    for (unsigned axis = 0; axis < shape->rank; axis++) {
        const uint64_t extent = rp_max(1, shape->extents[axis]);
        place[shape->rank - 1 - axis] = index % extent;
        index /= extent;
    }
    SCOPED_HID in_file = H5Dget_space(dataset);
    SCOPED_HID in_memory = H5Screate(H5S_SCALAR);
    hobj_ref_t reference;
    if (H5Sselect_elements(in_file, H5S_SELECT_SET, 1, place) < 0 ||
        H5Dread(dataset, H5T_STD_REF_OBJ, in_memory, in_file, H5P_DEFAULT, &reference) < 0)
        return H5I_INVALID_HID;
    return H5Rdereference2(dataset, H5P_DEFAULT, H5R_OBJECT, &reference);
}

/* MATLAB writes no other kind of link. */
static hid_t open_field(hid_t group, const char *field)
{
    H5L_info_t link;
    return H5Lget_info(group, field, &link, H5P_DEFAULT) >= 0 && link.type == H5L_TYPE_HARD
               ? H5Oopen(group, field, H5P_DEFAULT)
               : H5I_INVALID_HID;
}

static bool name_field(hid_t group, hsize_t index, char field[LONGEST_FIELD])
{
    return H5Lget_name_by_idx(group, ".", H5_INDEX_NAME, H5_ITER_INC, index, field, LONGEST_FIELD,
                              H5P_DEFAULT) > 0;
}

static bool is_struct(hid_t object)
{
    return H5Iget_type(object) == H5I_GROUP && has_class(object, "struct");
}

/* Each field of a struct array has that shape, and no class. A single struct gives no rank. */
static struct rp_shape shape_of_struct(hid_t group)
{
    char field[LONGEST_FIELD];
    SCOPED_HID first = name_field(group, 0, field) ? open_field(group, field) : H5I_INVALID_HID;
    return shape_of_references(first, "");
}

bool cells_is_struct_array(hid_t group)
{
    return is_struct(group) && shape_of_struct(group).rank;
}

bool cells_hold_no_numbers(hid_t group)
{
    char field[LONGEST_FIELD];
    for (hsize_t each = 0; name_field(group, each, field); each++) {
        SCOPED_HID references = open_field(group, field);
        if (!hdf5_holds_no_numbers(references, HDF5_MATLAB))
            return false;
    }
    return true;
}

/* The field of one struct in the array. */
static hid_t open_field_at(hid_t group, const char *field, const struct rp_shape *shape, uint64_t index)
{
    SCOPED_HID references = open_field(group, field);
    return open_member(references, shape, index);
}

/* ---- Listing ---- */

struct member_walk {
    struct reader *reader;
    size_t *visited;
    unsigned depth;
    struct rp_error *error;
    haddr_t holders[MOST_DEPTH]; /* where the objects lie that hold the member, one for each depth */
};

static bool list_members(struct member_walk *walk, hid_t object, const char *name);

/* An old kind of reference is the object's address. */
static haddr_t address_of(hid_t object)
{
    hobj_ref_t reference = HADDR_UNDEF;
    H5Rcreate(&reference, object, ".", H5R_OBJECT, -1);
    return reference;
}

/* NULL, or why the walk cannot go into the member. */
static const char *describe_dead_end(const struct member_walk *walk, hid_t member)
{
    if (member < 0)
        return "a damaged member";
    const haddr_t address = address_of(member);
    for (unsigned depth = 0; depth < walk->depth; depth++)
        if (walk->holders[depth] == address)
            return "a reference that loops";
    return walk->depth == MOST_DEPTH ? "a member more than 64 deep" : NULL;
}

/* Closes the member, and frees its name. */
static bool list_member(struct member_walk *walk, hid_t opened, char *name)
{
    SCOPED_HID member = opened;
    ++*walk->visited;
    bool listed = name || rp_out_of_memory(walk->error);
    const char *dead_end = describe_dead_end(walk, member);
    if (listed && (dead_end || !is_struct(member) || cells_is_struct_array(member))) {
        rowpipe_array array;
        const char *unreadable = dead_end ? dead_end : hdf5_describe_variable(member, &array);
        struct array_entry *entry =
            contents_add(&walk->reader->contents, name, unreadable ? NULL : &array, unreadable, walk->error);
        if ((listed = entry)) {
            entry->is_indirect = true;
            entry->is_auxiliary = unreadable || rowpipe_array_bytes(&array) == 0;
        }
    }
    listed = listed && (dead_end || list_members(walk, member, name));
    free(name);
    return listed;
}

static uint64_t count_of(const struct rp_shape *shape)
{
    uint64_t count = shape->rank > 0;
    for (unsigned axis = 0; axis < shape->rank; axis++)
        count *= shape->extents[axis];
    return count;
}

static bool goes_on(const struct member_walk *walk, bool listed)
{
    return listed && member_fits(walk->reader, *walk->visited);
}

static bool list_members(struct member_walk *walk, hid_t object, const char *name)
{
    const bool is_cell = !is_struct(object);
    const struct rp_shape shape = is_cell ? shape_of_references(object, "cell") : shape_of_struct(object);
    char field[LONGEST_FIELD], *path;
    bool listed = true;
    walk->holders[walk->depth++] = address_of(object);
    for (uint64_t index = 0; index < count_of(&shape) && goes_on(walk, listed); index++) {
        if (is_cell)
            listed = list_member(walk, open_member(object, &shape, index),
                                 member_name(name, '{', &shape, index, NULL));
        for (hsize_t each = 0; !is_cell && listed && name_field(object, each, field); each++)
            listed = list_member(walk, open_field_at(object, field, &shape, index),
                                 member_name(name, '(', &shape, index, field));
    }
    for (hsize_t each = 0;
         !is_cell && !shape.rank && name_field(object, each, field) && goes_on(walk, listed); each++)
        listed = list_member(walk, open_field(object, field),
                             asprintf(&path, "%s.%s", name, field) < 0 ? NULL : path);
    walk->depth--;
    return listed;
}

bool cells_list(struct reader *reader, hid_t object, const char *name, size_t *visited,
                struct rp_error *error)
{
    return list_members(&(struct member_walk){reader, visited, .error = error}, object, name);
}

/* ---- One member ---- */

static bool take_field(const char **rest, char field[LONGEST_FIELD])
{
    const size_t length = strcspn(*rest, ".({/#");
    snprintf(field, LONGEST_FIELD, "%.*s", (int)length, *rest);
    *rest += length;
    return length > 0;
}

static hid_t take_step(hid_t object, const char *name, const char **rest, struct rp_error *error)
{
    static const struct rp_shape single = {.rank = 1, .extents = {1}};
    const bool is_cell = !is_struct(object);
    const struct rp_shape shape = is_cell ? shape_of_references(object, "cell") : shape_of_struct(object);
    uint64_t index = 0;
    if (is_cell)
        return shape.rank && member_take(name, rest, '{', &shape, &index, error)
                   ? open_member(object, &shape, index)
                   : H5I_INVALID_HID;
    char field[LONGEST_FIELD];
    if (((shape.rank || **rest == '(') &&
         !member_take(name, rest, '(', shape.rank ? &shape : &single, &index, error)) ||
        **rest != '.')
        return H5I_INVALID_HID;
    ++*rest;
    if (!take_field(rest, field))
        return H5I_INVALID_HID;
    return shape.rank ? open_field_at(object, field, &shape, index) : open_field(object, field);
}

hid_t cells_open(hid_t file, const char *name, struct rp_error *error)
{
    char variable[LONGEST_FIELD];
    const char *rest = name;
    hid_t object = take_field(&rest, variable) ? open_field(file, variable) : H5I_INVALID_HID;
    while (object >= 0 && *rest) {
        SCOPED_HID parent = object;
        object = take_step(parent, name, &rest, error);
    }
    return object;
}
