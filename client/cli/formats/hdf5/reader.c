/* Finds the datasets of an HDF5 file: all of them, or the one that a user names. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/hdf5/attributes.h"
#include "client/cli/formats/hdf5/cells.h"
#include "client/cli/formats/hdf5/dataset.h"
#include "client/cli/formats/hdf5/fields.h"
#include "client/cli/formats/hdf5/objects.h"
#include "client/cli/formats/hdf5/tomography.h"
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

/* ---- The walk ---- */

struct walk {
    struct reader *reader;
    enum hdf5_dialect dialect;
    struct hdf5_links *links;
    const char *through; /* the soft or external link by which the group was reached, if any */
    bool left_file;      /* on the way there */
    size_t members;      /* of cells and records, so far */
    char *skipped;       /* the latest group whose members are no arrays of their own */
    struct rp_error *error;
    bool met_damage; /* the error tells where, in case the library cannot go past it */
};

enum { GO_ON, FAILED }; /* the library's own failures are negative */

static void replace(char *text, char old, char new)
{
    while ((text = strchr(text, old)))
        *text++ = new;
}

static bool walk_group(struct walk *walk, hid_t group);

static struct array_entry *add(struct walk *walk, char *path, const rowpipe_array *array,
                               const char *unreadable)
{
    if (walk->dialect == HDF5_MATLAB)
        replace(++path, '/', '.');
    return contents_add(&walk->reader->contents, path, unreadable ? NULL : array, unreadable, walk->error);
}

static bool is_virtual(hid_t dataset)
{
    SCOPED_HID creation = H5Dget_create_plist(dataset);
    return H5Pget_layout(creation) == H5D_VIRTUAL;
}

static bool add_dataset(struct walk *walk, char *path, const struct hdf5_target *target)
{
    const hid_t dataset = target->object;
    rowpipe_array array;
    struct rp_error cause;
    const char *unreadable = hdf5_describe_dataset(dataset, walk->dialect, &array);
    const bool has_sources = is_virtual(dataset);
    if (!unreadable && has_sources) {
        struct hdf5_dataset *sound = hdf5_dataset_open(walk->links, dataset, &cause);
        unreadable = sound ? NULL : cause.message;
        hdf5_dataset_close(sound);
    }
    struct array_entry *entry = add(walk, path, &array, unreadable);
    if (!entry)
        return false;
    entry->is_indirect = has_sources || target->left_file || walk->left_file;
    entry->is_auxiliary = unreadable && hdf5_holds_no_numbers(dataset, walk->dialect);
    if (!unreadable)
        return true;
    return walk->dialect == HDF5_MATLAB
               ? cells_list(walk->reader, dataset, path + 1, &walk->members, walk->error)
               : fields_list(walk->reader, dataset, path, &walk->members, walk->error);
}

static bool add_unopened(struct walk *walk, char *path, const struct hdf5_target *target)
{
    const bool is_here = !target->left_file && !walk->left_file, is_damaged = target->state == HDF5_DAMAGED;
    char what[sizeof target->what + 16];
    snprintf(what, sizeof what, is_damaged ? "damaged (%s)" : "%s", target->what);
    if (is_damaged && is_here) {
        walk->met_damage = true;
        rp_error_set(walk->error, RP_INVALID, "%s is damaged at %.100s: %s", walk->reader->source.file.name,
                     path, target->what);
    }
    struct array_entry *entry = add(walk, path, NULL, what);
    if (entry)
        entry->failed_to_open = is_here && target->state != HDF5_BROKEN;
    return entry;
}

static bool add_struct_array(struct walk *walk, char *path, hid_t group)
{
    struct array_entry *entry = add(walk, path, NULL, "a struct array");
    if (entry)
        entry->is_auxiliary = cells_hold_no_numbers(group);
    return entry && cells_list(walk->reader, group, path + 1, &walk->members, walk->error);
}

static bool skip_members(struct walk *walk, const char *path)
{
    free(walk->skipped);
    return (walk->skipped = strdup(path)) || rp_out_of_memory(walk->error);
}

static bool is_skipped(const struct walk *walk, const char *path)
{
    const size_t length = walk->skipped ? strlen(walk->skipped) : 0;
    return length && !strncmp(path, walk->skipped, length) && path[length] == '/';
}

/* MATLAB's #refs# holds the insides of cells. */
static bool is_internal(const struct walk *walk, const char *name)
{
    return walk->dialect == HDF5_MATLAB && name[0] == '#';
}

static bool visit_group(struct walk *walk, const struct hdf5_target *target, char *path)
{
    const char *unreadable = hdf5_describe_group(target->object, walk->dialect);
    if (unreadable)
        return skip_members(walk, path) && add(walk, path, NULL, unreadable);
    if (walk->dialect == HDF5_MATLAB)
        return !cells_is_struct_array(target->object) ||
               (skip_members(walk, path) && add_struct_array(walk, path, target->object));
    /* The library enters each group once, and by no other link than a hard one. Following just one cannot go
     * in circles. */
    if (!target->links || walk->through)
        return true;
    struct walk inside = {walk->reader,      HDF5_PLAIN,    walk->links,         path,
                          target->left_file, walk->members, .error = walk->error};
    const bool walked = walk_group(&inside, target->object);
    walk->members = inside.members;
    return walked;
}

static bool visit_path(struct walk *walk, hid_t group, const char *name, char *path)
{
    if (is_skipped(walk, path) || is_internal(walk, name))
        return true;
    SCOPED_TARGET target = hdf5_follow(walk->links, group, name);
    if (target.state == HDF5_ABSENT)
        return rp_fail(walk->error, RP_INVALID, "%s is damaged at %.100s: its group does not hold that name",
                       walk->reader->source.file.name, path);
    if (target.object < 0)
        return add_unopened(walk, path, &target);
    if (H5Iget_type(target.object) == H5I_GROUP)
        return visit_group(walk, &target, path);
    return H5Iget_type(target.object) != H5I_DATASET || add_dataset(walk, path, &target);
}

static herr_t visit(hid_t group, const char *name, const H5L_info_t *link, void *context)
{
    struct walk *walk = context;
    char *path = NULL;
    const bool visited = asprintf(&path, "%s/%s", walk->through ? walk->through : "", name) < 0
                             ? rp_out_of_memory(walk->error)
                             : visit_path(walk, group, name, path);
    free(path);
    return visited ? GO_ON : FAILED;
}

static bool walk_group(struct walk *walk, hid_t group)
{
    const herr_t outcome = H5Lvisit(group, H5_INDEX_NAME, H5_ITER_INC, visit, walk);
    free(walk->skipped);
    if (outcome < 0 && walk->left_file) /* which spoils nothing in this one */
        return contents_add(&walk->reader->contents, walk->through, NULL, "a link to a damaged group",
                            walk->error);
    if (outcome < 0 && !walk->met_damage)
        return hdf5_damaged(walk->reader->source.file.name, "its list of names", walk->error);
    return outcome == GO_ON;
}

bool hdf5_list(struct reader *reader, enum hdf5_dialect dialect, struct rp_error *error)
{
    struct hdf5_links links = {&reader->notes};
    SCOPED_HID file = hdf5_open(reader, error);
    return file >= 0 && (dialect == HDF5_MATLAB || tomography_list(reader, &links, file, NULL, error)) &&
           walk_group(&(struct walk){reader, dialect, &links, .error = error}, file);
}

/* ---- One dataset ---- */

/* The members of MATLAB's sparse arrays and objects are no arrays of their own. */
static bool has_opaque_parent(const struct walk *walk, hid_t file, char *path)
{
    bool opaque = false;
    for (char *slash = path; walk->dialect == HDF5_MATLAB && !opaque && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        SCOPED_TARGET parent = hdf5_follow(walk->links, file, path);
        *slash = '/';
        opaque = parent.object >= 0 &&
                 (hdf5_describe_group(parent.object, walk->dialect) || cells_is_struct_array(parent.object));
    }
    return opaque;
}

static bool find_field(struct walk *walk, char *path, const struct hdf5_target *target)
{
    rowpipe_array array;
    SCOPED_HID type = fields_find(target->object, target->rest, &array);
    return type < 0 || add(walk, path, &array, NULL);
}

static bool find_path(struct walk *walk, hid_t file, char *path)
{
    if (is_internal(walk, path + 1) || has_opaque_parent(walk, file, path))
        return true;
    SCOPED_TARGET target = hdf5_follow(walk->links, file, path);
    const bool is_dataset = H5Iget_type(target.object) == H5I_DATASET, is_plain = walk->dialect == HDF5_PLAIN;
    if (target.object < 0 && target.state != HDF5_ABSENT)
        return add_unopened(walk, path, &target);
    if (!is_dataset)
        return !is_plain || tomography_list(walk->reader, walk->links, file, path, walk->error);
    return *target.rest ? !is_plain || find_field(walk, path, &target) : add_dataset(walk, path, &target);
}

static bool has_subscript(const char *name, enum hdf5_dialect dialect)
{
    return dialect == HDF5_MATLAB && strpbrk(name, "({");
}

static bool find_member(struct walk *walk, hid_t file, char *path)
{
    struct rp_error range = {0};
    const struct hdf5_target target = {.object = cells_open(file, path + 1, &range)};
    const bool searched = H5Iget_type(target.object) == H5I_DATASET
                              ? add_dataset(walk, path, &target)
                              : !range.code || rp_fail(walk->error, RP_INVALID, "%s: %.300s",
                                                       walk->reader->source.file.name, range.message);
    hdf5_close_target(&target);
    return searched;
}

/* For the caller to free. */
static char *path_of(const char *name, enum hdf5_dialect dialect)
{
    char *path;
    if (asprintf(&path, "/%s", name + (name[0] == '/')) < 0)
        return NULL;
    if (dialect == HDF5_MATLAB && !has_subscript(name, dialect))
        replace(path, '.', '/');
    return path;
}

bool hdf5_find(struct reader *reader, const char *name, enum hdf5_dialect dialect, struct rp_error *error)
{
    SCOPED_HID file = hdf5_open(reader, error);
    if (file < 0)
        return false;
    char *path = path_of(name, dialect);
    if (!path)
        return rp_out_of_memory(error);
    struct hdf5_links links = {&reader->notes};
    struct walk walk = {reader, dialect, &links, .error = error};
    const bool searched = (has_subscript(name, dialect) ? find_member : find_path)(&walk, file, path);
    free(path);
    return searched;
}

static bool view_path(struct reader *reader, struct hdf5_links *links, hid_t file, const char *path,
                      enum hdf5_dialect dialect, struct hdf5_view *view)
{
    if (has_subscript(path, dialect)) {
        view->dataset = cells_open(file, path + 1, &(struct rp_error){0});
    } else {
        SCOPED_TARGET target = hdf5_follow(links, file, path);
        if (H5Iget_type(target.object) != H5I_DATASET)
            return tomography_view(reader, links, file, path, view);
        H5Iinc_ref(view->dataset = target.object);
        view->is_linked = target.left_file;
        if (*target.rest)
            return (view->type = fields_find(view->dataset, target.rest, &view->array)) >= 0;
    }
    return !hdf5_describe_dataset(view->dataset, dialect, &view->array) &&
           (view->type = hdf5_memory_type(view->dataset, type_of(&view->array))) >= 0;
}

bool hdf5_begin_reading(struct reader *reader, const struct array_entry *entry, enum hdf5_dialect dialect,
                        struct rp_error *error)
{
    SCOPED_HID file = hdf5_open(reader, error);
    if (file < 0)
        return false;
    char *path = path_of(entry->name, dialect);
    if (!path)
        return rp_out_of_memory(error);
    struct hdf5_links links = {&reader->notes, .watches = true};
    struct hdf5_view view = {0};
    const bool found = view_path(reader, &links, file, path, dialect, &view);
    free(path);
    if (!found) {
        hdf5_view_free(&view);
        hdf5_links_free(&links);
        return rp_fail(error, RP_INVALID, "%s changed while it was read", reader->source.file.name);
    }
    reader->array = view.array;
    if (dialect == HDF5_PLAIN)
        hdf5_read_attributes(reader, entry->name, view.dataset);
    return hdf5_begin_decoding(reader, entry->name, &view, &links, error);
}

static bool list(struct reader *reader, struct rp_error *error)
{
    return hdf5_list(reader, HDF5_PLAIN, error);
}

static bool find(struct reader *reader, const char *name, struct rp_error *error)
{
    return hdf5_find(reader, name, HDF5_PLAIN, error);
}

static bool begin_reading(struct reader *reader, const struct array_entry *entry, struct rp_error *error)
{
    return hdf5_begin_reading(reader, entry, HDF5_PLAIN, error);
}

const struct format hdf5_format = {
    .name = "HDF5",
    .extensions = {".h5", ".hdf5"},
    .needs_seeking = true,
    .recognise = recognise,
    .list = list,
    .find = find,
    .begin_reading = begin_reading,
    .begin_writing = hdf5_begin_writing,
};
