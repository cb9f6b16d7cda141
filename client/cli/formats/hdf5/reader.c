/* Finds the datasets of an HDF5 file: all of them, or the one that a user names. */
#include <errno.h>
#include <stdlib.h>
#include <sys/file.h>

#include "client/cli/array/api_types.h"
#include "client/cli/formats/hdf5/objects.h"
#include "common/util.h"

#define NEWER_FORMAT "in a newer format than " H5_PACKAGE_STRING " reads"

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

/* The library's words for a part of the format that came after it. */
static bool is_newer_format(const struct hdf5_cause *cause)
{
    return strstr(cause->text, "bad version number for") || strstr(cause->text, "bad superblock version");
}

/* The library takes this lock too, but fails alike whether a writer has it or the file system has no locks.
 * Returns 0 or errno. */
static int try_lock(const struct file *file)
{
    if (flock(file->descriptor, LOCK_SH | LOCK_NB) < 0)
        return errno;
    flock(file->descriptor, LOCK_UN);
    return 0;
}

static hid_t open_file(const struct source *source, struct rp_error *error)
{
    SCOPED_HID access = hdf5_access(&source->file);
    const int lock_failure = try_lock(&source->file);
    if (lock_failure && lock_failure != EWOULDBLOCK)
        H5Pset_file_locking(access, false, true);
    const hid_t file = H5Fopen(file_path(&source->file).text, H5F_ACC_RDONLY, access);
    if (file >= 0)
        return file;
    const struct hdf5_cause cause = hdf5_cause();
    const char *state = "damaged, or not whole";
    if (lock_failure == EWOULDBLOCK)
        state = "being written by another program";
    else if (lock_failure && strstr(cause.text, "to lock"))
        state = "on a file system without locks, which HDF5_USE_FILE_LOCKING demands";
    else if (strstr(cause.text, "truncated"))
        state = "cut off";
    else if (is_newer_format(&cause))
        state = NEWER_FORMAT;
    rp_error_set(error, RP_INVALID, "%s is %s: %s", source->file.name, state, cause.text);
    return file;
}

static herr_t stay_in_file(const char *file, const char *group, const char *other_file, const char *object,
                           unsigned *flags, hid_t access, void *leaves_file) /* NOLINT: the library's type */
{
    *(bool *)leaves_file = true;
    return -1;
}

/* ---- The walk ---- */

struct walk {
    struct reader *reader;
    enum hdf5_dialect dialect;
    const char *through; /* the soft link by which the group was reached, if any */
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

static bool add_dataset(struct walk *walk, char *path, hid_t dataset)
{
    rowpipe_array array;
    struct array_entry *entry =
        add(walk, path, &array, hdf5_describe_dataset(dataset, walk->dialect, &array));
    if (entry && entry->unreadable)
        entry->is_auxiliary = hdf5_holds_no_numbers(dataset, walk->dialect);
    return entry;
}

/* What a path leads to, without leaving the file. */
struct target {
    hid_t object; /* negative if it cannot be opened */
    bool leaves_file, exists;
    struct hdf5_cause cause;
};

static void close_target(const struct target *target)
{
    hdf5_close(&target->object);
}

#define SCOPED_TARGET __attribute__((cleanup(close_target))) const struct target

static struct target follow(hid_t group, const char *path)
{
    struct target target = {0};
    SCOPED_HID access = H5Pcreate(H5P_LINK_ACCESS);
    H5Pset_elink_cb(access, stay_in_file, &target.leaves_file);
    if ((target.object = H5Oopen(group, path, access)) < 0)
        target.cause = hdf5_cause();
    target.exists = target.object >= 0 || H5Oexists_by_name(group, path, access) > 0;
    return target;
}

static bool add_unopened(struct walk *walk, char *path, const struct target *target)
{
    if (target->leaves_file)
        return add(walk, path, NULL, "a link to another file");
    char what[sizeof target->cause + 100];
    const bool is_newer = is_newer_format(&target->cause);
    snprintf(what, sizeof what, "%s (%s)", is_newer ? "a dataset " NEWER_FORMAT : "damaged",
             target->cause.text);
    if (!is_newer) {
        walk->met_damage = true;
        rp_error_set(walk->error, RP_INVALID, "%s is damaged at %.100s: %s", walk->reader->source.file.name,
                     path, target->cause.text);
    }
    struct array_entry *entry = add(walk, path, NULL, what);
    if (entry)
        entry->failed_to_open = true;
    return entry;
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

static bool visit_group(struct walk *walk, hid_t group, char *path, bool is_soft)
{
    const char *unreadable = hdf5_describe_group(group, walk->dialect);
    if (unreadable)
        return skip_members(walk, path) && add(walk, path, NULL, unreadable);
    /* The library enters each group once, and follows no soft link. Following just one cannot go in circles.
     */
    if (!is_soft || walk->through || walk->dialect == HDF5_MATLAB)
        return true;
    return walk_group(&(struct walk){walk->reader, HDF5_PLAIN, path, NULL, walk->error}, group);
}

static bool visit_path(struct walk *walk, hid_t group, const char *name, char *path, bool is_soft)
{
    if (is_skipped(walk, path) || is_internal(walk, name))
        return true;
    SCOPED_TARGET target = follow(group, name);
    if (is_soft && !target.exists && !target.leaves_file)
        return add(walk, path, NULL, "a link to nothing");
    if (target.object < 0)
        return add_unopened(walk, path, &target);
    if (H5Iget_type(target.object) == H5I_GROUP)
        return visit_group(walk, target.object, path, is_soft);
    return H5Iget_type(target.object) != H5I_DATASET || add_dataset(walk, path, target.object);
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
    free(walk->skipped);
    if (outcome < 0 && !walk->met_damage)
        return hdf5_damaged(walk->reader->source.file.name, "its list of names", walk->error);
    return outcome == GO_ON;
}

bool hdf5_list(struct reader *reader, enum hdf5_dialect dialect, struct rp_error *error)
{
    SCOPED_HID file = open_file(&reader->source, error);
    return file >= 0 && walk_group(&(struct walk){reader, dialect, .error = error}, file);
}

/* ---- One dataset ---- */

/* The members of MATLAB's sparse arrays and objects are no arrays of their own. */
static bool has_opaque_parent(const struct walk *walk, hid_t file, char *path)
{
    bool opaque = false;
    for (char *slash = path; !opaque && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        SCOPED_TARGET parent = follow(file, path);
        *slash = '/';
        opaque = parent.object >= 0 && hdf5_describe_group(parent.object, walk->dialect);
    }
    return opaque;
}

static bool find_path(struct walk *walk, hid_t file, char *path)
{
    if (is_internal(walk, path + 1) || has_opaque_parent(walk, file, path))
        return true;
    SCOPED_TARGET target = follow(file, path);
    if (target.object < 0)
        return !(target.exists || target.leaves_file) || add_unopened(walk, path, &target);
    return H5Iget_type(target.object) != H5I_DATASET || add_dataset(walk, path, target.object);
}

bool hdf5_find(struct reader *reader, const char *name, enum hdf5_dialect dialect, struct rp_error *error)
{
    SCOPED_HID file = open_file(&reader->source, error);
    if (file < 0)
        return false;
    char *path;
    if (asprintf(&path, "/%s", name + (name[0] == '/')) < 0)
        return rp_out_of_memory(error);
    if (dialect == HDF5_MATLAB)
        replace(path, '.', '/');
    const bool searched = find_path(&(struct walk){reader, dialect, .error = error}, file, path);
    free(path);
    return searched;
}

static bool read_number(hid_t dataset, const char *prefix, const char *word, double *value)
{
    char name[16];
    snprintf(name, sizeof name, "%s%s", prefix, word);
    SCOPED_HID attribute = H5Aopen(dataset, name, H5P_DEFAULT);
    SCOPED_HID space = H5Aget_space(attribute);
    return H5Sget_simple_extent_npoints(space) == 1 && H5Aread(attribute, H5T_NATIVE_DOUBLE, value) >= 0;
}

/* Only from a result of ours, since another program may mean anything by these names. */
static struct file_coordinates coordinates_of(hid_t dataset, const char *prefix, unsigned rank)
{
    double axis, start, step;
    if (H5Aexists(dataset, "chain") > 0 && read_number(dataset, prefix, "axis", &axis) && axis >= 0 &&
        axis < rank && read_number(dataset, prefix, "start", &start) &&
        read_number(dataset, prefix, "step", &step))
        return (struct file_coordinates){1u << (unsigned)axis, start, step};
    return (struct file_coordinates){0};
}

bool hdf5_begin_reading(struct reader *reader, const struct array_entry *entry, enum hdf5_dialect dialect,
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
    if (dialect == HDF5_PLAIN) {
        reader->coordinates = coordinates_of(dataset, "", reader->array.rank);
        reader->down_coordinates = coordinates_of(dataset, "down_", reader->array.rank);
    }
    SCOPED_HID type = hdf5_memory_type(dataset, type_of(&reader->array));
    return hdf5_begin_decoding(reader, entry->name, dataset, type, error);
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
