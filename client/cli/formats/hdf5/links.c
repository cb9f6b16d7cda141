#include "client/cli/formats/hdf5/links.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>

#include "common/util.h"

#define NEWER_FORMAT "in a newer format than " H5_PACKAGE_STRING " reads"

enum { MOST_LINKS = 40 }; /* on one path, as in Linux */

/* ---- One file ---- */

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

/* Files from before SWMR open this way too, but then with no check that they are whole. */
static hid_t open_beside_writer(const char *path, hid_t access)
{
    enum { SWMR_SUPERBLOCK = 3 };
    const hid_t file = H5Fopen(path, H5F_ACC_RDONLY | H5F_ACC_SWMR_READ, access);
    H5F_info2_t info;
    if (H5Fget_info2(file, &info) >= 0 && info.super.version >= SWMR_SUPERBLOCK)
        return file;
    hdf5_close(&file);
    return H5I_INVALID_HID;
}

/* The driver for a file with no name erases the cause of its failure. The default driver tells it, unless it
 * gets as far as asking for the name. */
static struct hdf5_cause cause_without_name(const char *path, hid_t access)
{
    H5Pset_fapl_sec2(access);
    SCOPED_HID opened = H5Fopen(path, H5F_ACC_RDONLY, access);
    return hdf5_cause();
}

static hid_t open_file(const struct file *file, const char *path, struct rp_error *error)
{
    SCOPED_HID access = hdf5_access(file);
    const int lock_failure = try_lock(file);
    if (lock_failure && lock_failure != EWOULDBLOCK)
        H5Pset_file_locking(access, false, true);
    hid_t opened = H5Fopen(path, H5F_ACC_RDONLY, access);
    if (opened >= 0)
        return opened;
    struct hdf5_cause cause = hdf5_cause();
    if (H5Pget_driver(access) == H5FD_STDIO)
        cause = cause_without_name(path, access);
    if (strstr(cause.text, "real path")) { /* after which the library checks only for a writer */
        rp_error_set(error, RP_INVALID,
                     "%s was not closed by its writer, and such a file (SWMR) cannot be read from a pipe or "
                     "gzip; name the file itself",
                     file->name);
        return opened;
    }
    const bool is_unclosed = strstr(cause.text, "open for write"), is_short = strstr(cause.text, "truncated");
    if ((is_unclosed || is_short) && (opened = open_beside_writer(path, access)) >= 0)
        return opened;
    const char *state = "damaged, or not whole";
    if (lock_failure == EWOULDBLOCK)
        state = "being written by another program";
    else if (lock_failure && strstr(cause.text, "to lock"))
        state = "on a file system without locks, which HDF5_USE_FILE_LOCKING demands";
    else if (is_unclosed)
        state = "not closed by its writer";
    else if (is_short)
        state = "cut off";
    else if (is_newer_format(&cause))
        state = NEWER_FORMAT;
    rp_error_set(error, RP_INVALID, "%s is %s: %s", file->name, state, cause.text);
    return opened;
}

static bool note_if_being_written(hid_t opened, const struct file *file, struct rp_notes *notes)
{
    unsigned intent;
    if (H5Fget_intent(opened, &intent) < 0 || !(intent & H5F_ACC_SWMR_READ))
        return false;
    rp_note(notes, "%s is still open for writing (SWMR), so it is read as far as it had been flushed",
            file->name);
    return true;
}

static bool leads_to(const char *path, const struct file *file)
{
    struct stat named, opened;
    return stat(path, &named) == 0 && fstat(file->descriptor, &opened) == 0 &&
           named.st_dev == opened.st_dev && named.st_ino == opened.st_ino;
}

hid_t hdf5_open(struct reader *reader, struct rp_error *error)
{
    /* Links are sought beside the name that was given, which may itself be a symbolic link. */
    const struct file *file = &reader->source.file;
    const hid_t opened =
        open_file(file, leads_to(file->name, file) ? file->name : file_path(file).text, error);
    if (opened >= 0 && note_if_being_written(opened, file, &reader->notes))
        reader->source.fingerprint.taken = false;
    return opened;
}

/* ---- Other files ---- */

struct hdf5_linked_file {
    char *path;
    struct fingerprint fingerprint;
};

static bool open_path(struct file *file, const char *path, struct rp_error *error)
{
    *file = file_named(path);
    return (file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) >= 0 ||
           file_fail(file, "open", error);
}

static bool watch(struct hdf5_links *links, const char *path, const struct file *file, struct rp_error *error)
{
    for (size_t each = links->count; each-- > 0;)
        if (!strcmp(links->files[each].path, path))
            return true;
    struct hdf5_linked_file *files = reallocarray(links->files, links->count + 1, sizeof *files);
    if (!files)
        return rp_out_of_memory(error);
    links->files = files;
    struct hdf5_linked_file *linked = &files[links->count++];
    *linked = (struct hdf5_linked_file){strdup(path)};
    return linked->path ? fingerprint_take(&linked->fingerprint, file, links->notes, error)
                        : rp_out_of_memory(error);
}

bool hdf5_links_check(const struct hdf5_links *links, struct rp_error *error)
{
    bool same = true;
    for (size_t each = 0; same && each < links->count; each++) {
        struct file file;
        same = open_path(&file, links->files[each].path, error) &&
               fingerprint_check(&links->files[each].fingerprint, &file, error);
        file_close(&file);
    }
    return same;
}

void hdf5_links_free(struct hdf5_links *links)
{
    for (size_t each = 0; each < links->count; each++)
        free(links->files[each].path);
    free(links->files);
    links->files = NULL;
    links->count = 0;
}

/* `folder` is the first `length` bytes, or the current one if there are none. */
static bool is_file_in(const char *folder, size_t length, const char *name, char path[PATH_MAX])
{
    struct stat status;
    return snprintf(path, PATH_MAX, "%.*s%s%s", (int)length, folder, length ? "/" : "", name) < PATH_MAX &&
           stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool is_file_beside(char *file, const char *name, char path[PATH_MAX])
{
    const char *folder = dirname(file);
    return is_file_in(folder, strcmp(folder, ".") ? strlen(folder) : 0, name, path);
}

/* In the places where the library looks for a file that `holder` names. */
static bool locate(const struct hdf5_links *links, hid_t holder, const char *name, const char *variable,
                   char path[PATH_MAX])
{
    if (name[0] == '/') {
        if (is_file_in("", 0, name, path))
            return true;
        name = strrchr(name, '/') + 1; /* the files may have moved together */
    }
    for (const char *folders = getenv(variable); folders && *folders;) {
        const size_t length = strcspn(folders, ":");
        if (is_file_in(folders, length, name, path))
            return true;
        folders += length + (folders[length] == ':');
    }
    char given[PATH_MAX] = "", real[PATH_MAX];
    H5Fget_name(holder, given, sizeof given);
    const bool has_path = realpath(given, real), is_descriptor = !strncmp(given, "/proc/self/", 11);
    if ((!is_descriptor && is_file_beside(given, name, path)) ||
        (has_path && is_file_beside(real, name, path)))
        return true;
    if (!is_file_in("", 0, name, path))
        return false;
    rp_note(links->notes,
            "took %.200s from the current folder, since it is not beside the file that names it", name);
    return true;
}

static hid_t open_linked(struct hdf5_links *links, hid_t holder, const char *name, const char *variable,
                         bool *is_missing, struct rp_error *error)
{
    char path[PATH_MAX];
    if ((*is_missing = !locate(links, holder, name, variable, path))) {
        rp_error_set(error, RP_INVALID, "that file is missing; put it beside this one, or its folder in %s",
                     variable);
        return H5I_INVALID_HID;
    }
    struct file file;
    hid_t opened = open_path(&file, path, error) ? open_file(&file, path, error) : H5I_INVALID_HID;
    if (opened >= 0 && !note_if_being_written(opened, &file, links->notes) && links->watches &&
        !watch(links, path, &file, error)) {
        hdf5_close(&opened);
        opened = H5I_INVALID_HID;
    }
    file_close(&file);
    return opened;
}

/* ---- Paths. Each function sets the target's object, which is the caller's to close. ---- */

static void follow_path(struct hdf5_links *links, hid_t group, const char *path, struct hdf5_target *target);

static void open_object(hid_t group, const char *name, struct hdf5_target *target)
{
    if ((target->object = H5Oopen(group, name, H5P_DEFAULT)) >= 0)
        return;
    const struct hdf5_cause cause = hdf5_cause();
    target->state = is_newer_format(&cause) ? HDF5_NEWER : HDF5_DAMAGED;
    snprintf(target->what, sizeof target->what,
             target->state == HDF5_NEWER ? "a dataset " NEWER_FORMAT " (%s)" : "%s", cause.text);
}

static void break_off(struct hdf5_target *target, const char *what)
{
    hdf5_close(&target->object);
    target->object = H5I_INVALID_HID;
    target->state = HDF5_BROKEN;
    target->rest = "";
    snprintf(target->what, sizeof target->what, "%s", what);
}

/* `kind` begins what is said of a failure. */
static void follow_into(struct hdf5_links *links, hid_t holder, const char *file, const char *path,
                        const char *variable, const char *kind, struct hdf5_target *target)
{
    struct rp_error error = {0};
    target->left_file = true;
    SCOPED_HID opened = strcmp(file, ".")
                            ? open_linked(links, holder, file, variable, &target->is_missing, &error)
                            : H5Iget_file_id(holder);
    if (opened >= 0) {
        follow_path(links, opened, path, target);
        if (target->state == HDF5_BROKEN || (target->state == HDF5_FOUND && !*target->rest))
            return;
        target->is_missing = target->state < HDF5_BROKEN;
        rp_error_set(&error, RP_INVALID, "%s",
                     target->is_missing ? "that file has no such name" : target->what);
    }
    char what[sizeof target->what];
    snprintf(what, sizeof what, "%s%.100s#%.80s (%.200s)", kind, file, path, error.message);
    break_off(target, what);
}

static void follow_link(struct hdf5_links *links, hid_t group, const char *name, struct hdf5_target *target)
{
    H5L_info_t link;
    if (H5Lget_info(group, name, &link, H5P_DEFAULT) < 0) {
        target->state = HDF5_ABSENT;
        return;
    }
    if (link.type == H5L_TYPE_HARD) {
        open_object(group, name, target);
        return;
    }
    char *value = calloc(1, link.u.val_size + 1);
    const char *file, *path;
    if (++target->links > MOST_LINKS) {
        break_off(target, "a link that loops");
    } else if (!value || H5Lget_val(group, name, value, link.u.val_size, H5P_DEFAULT) < 0) {
        break_off(target, "a damaged link");
    } else if (link.type == H5L_TYPE_SOFT) {
        follow_path(links, group, value, target);
        if (target->state == HDF5_ABSENT || *target->rest)
            break_off(target, "a link to nothing");
    } else if (link.type == H5L_TYPE_EXTERNAL &&
               H5Lunpack_elink_val(value, link.u.val_size, NULL, &file, &path) >= 0) {
        follow_into(links, group, file, path, "HDF5_EXT_PREFIX", "a link to ", target);
    } else {
        break_off(target, "a link of no known kind");
    }
    free(value);
}

static void follow_path(struct hdf5_links *links, hid_t group, const char *path, struct hdf5_target *target)
{
    open_object(group, path[0] == '/' ? "/" : ".", target);
    for (size_t length; target->object >= 0 && *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 1 && path[0] == '.')
            continue;
        if (H5Iget_type(target->object) != H5I_GROUP) {
            target->rest = path;
            return;
        }
        SCOPED_HID parent = target->object;
        target->object = H5I_INVALID_HID;
        char *name = strndup(path, length);
        if (name)
            follow_link(links, parent, name, target);
        else
            break_off(target, "too long a name for the memory that is left");
        free(name);
    }
}

struct hdf5_target hdf5_follow(struct hdf5_links *links, hid_t group, const char *path)
{
    struct hdf5_target target = {.object = H5I_INVALID_HID, .rest = ""};
    follow_path(links, group, path, &target);
    return target;
}

struct hdf5_target hdf5_follow_source(struct hdf5_links *links, hid_t dataset, const char *file,
                                      const char *path)
{
    struct hdf5_target target = {.object = H5I_INVALID_HID, .rest = ""};
    follow_into(links, dataset, file, path, "HDF5_VDS_PREFIX", "", &target);
    return target;
}
