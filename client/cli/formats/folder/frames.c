#include "client/cli/formats/folder/frames.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/cli/formats/folder/names.h"
#include "client/cli/formats/image/codecs.h"
#include "client/cli/formats/tiff/file.h"
#include "common/util.h"

struct frame_file {
    struct file file;
    struct fingerprint fingerprint;
};

static bool ends_with(const char *name, const char *end)
{
    return strlen(name) >= strlen(end) && !strcasecmp(name + strlen(name) - strlen(end), end);
}

static int is_neither_hidden_nor_backup(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !ends_with(entry->d_name, "~") && !ends_with(entry->d_name, ".bak");
}

static bool close_transient(struct frame_files *files, struct rp_error *error)
{
    struct frame_file *frame = files->transient;
    if (!frame)
        return true;
    if (!fingerprint_check(&frame->fingerprint, &frame->file, error))
        return false;
    file_close(&frame->file);
    files->transient = NULL;
    return true;
}

const struct file *frame_files_open(struct frame_files *files, size_t index, struct rp_error *error)
{
    if (!files->files)
        return &files->source->file;
    struct frame_file *frame = &files->files[index];
    if (frame->file.descriptor >= 0)
        return &frame->file;

    if (!close_transient(files, error))
        return NULL;
    frame->file.descriptor =
        openat(files->source->file.descriptor, files->names[index], O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (frame->file.descriptor < 0) {
        file_fail(&frame->file, "read", error);
        return NULL;
    }
    if (frame->file.descriptor >= files->most_kept)
        files->transient = frame;
    return frame->fingerprint.taken ||
                   fingerprint_take(&frame->fingerprint, &frame->file, files->notes, error)
               ? &frame->file
               : NULL;
}

bool frame_files_check_unchanged(const struct frame_files *files, struct rp_error *error)
{
    for (size_t each = 0; files->files && each < files->count; each++) {
        const struct frame_file *frame = &files->files[each];
        if (frame->file.descriptor >= 0 && !fingerprint_check(&frame->fingerprint, &frame->file, error))
            return false;
    }
    return true;
}

static struct file file_in(const struct file *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", folder->name, ends_with(folder->name, "/") ? "" : "/", name);
    return file_named(path);
}

#define NO_FRAME FRAME_KINDS

static enum frame_kind kind_by_name(const char *name)
{
    if (ends_with(name, ".tif") || ends_with(name, ".tiff"))
        return FRAMES_TIFF;
    if (ends_with(name, ".png"))
        return FRAMES_PNG;
    return ends_with(name, ".jpg") || ends_with(name, ".jpeg") ? FRAMES_JPEG : NO_FRAME;
}

/* An image is a frame whatever its name. So is a file that is named like one: if it is damaged, leaving it
 * out would shift every later frame. */
static bool find_kind(const struct file *folder, const char *name, enum frame_kind *kind,
                      struct rp_error *error)
{
    struct stat status;
    *kind = kind_by_name(name);
    if (*kind == FRAMES_TIFF || fstatat(folder->descriptor, name, &status, 0) < 0)
        return true;
    if (!S_ISREG(status.st_mode)) {
        *kind = NO_FRAME;
        return true;
    }
    struct file file = file_in(folder, name);
    uint8_t head[64];
    size_t size = 0;
    file.descriptor = openat(folder->descriptor, name, O_RDONLY | O_CLOEXEC);
    const bool read = file.descriptor < 0 ? file_fail(&file, "read", error)
                                          : file_read(&file, head, sizeof head, &size, error);
    file_close(&file);
    if (tiff_has_magic(head, size))
        *kind = FRAMES_TIFF;
    else if (image_is_png(head, size))
        *kind = FRAMES_PNG;
    else if (image_is_jpeg(head, size))
        *kind = FRAMES_JPEG;
    return read;
}

struct listing {
    struct dirent **entries;
    enum frame_kind *kinds;
    size_t count, matches;
    const char *examples[FRAME_KINDS + 1]; /* a name of each kind that is there */
};

static bool find_kinds(struct listing *listing, const struct file *folder, const char *pattern,
                       struct rp_error *error)
{
    for (size_t each = 0; each < listing->count; each++) {
        const char *name = listing->entries[each]->d_name;
        listing->kinds[each] = NO_FRAME;
        if (pattern && fnmatch(pattern, name, 0) != 0)
            continue;
        if (!find_kind(folder, name, &listing->kinds[each], error))
            return false;
        listing->matches++;
        listing->examples[listing->kinds[each]] = name;
    }
    return true;
}

/* Beside TIFF files, other images are previews. */
static bool choose_kind(const struct listing *listing, const char *folder, const char *pattern,
                        enum frame_kind *kind, struct rp_error *error)
{
    const char *const *examples = listing->examples;
    *kind = examples[FRAMES_TIFF] ? FRAMES_TIFF : examples[FRAMES_PNG] ? FRAMES_PNG : FRAMES_JPEG;
    if (*kind == FRAMES_PNG && examples[FRAMES_JPEG])
        return rp_fail(error, RP_INVALID,
                       "%s holds both PNG and JPEG files, such as %.60s and %.60s; choose some with a "
                       "pattern, as in FOLDER#*.png",
                       folder, examples[FRAMES_PNG], examples[FRAMES_JPEG]);
    if (examples[*kind])
        return true;
    if (!pattern || !listing->count)
        return rp_fail(error, RP_INVALID, "%s is a folder with no TIFF frames in it, nor PNG or JPEG",
                       folder);
    if (listing->matches)
        return rp_fail(error, RP_INVALID, "no file of %s that matches '%.100s' is TIFF, PNG or JPEG", folder,
                       pattern);
    return rp_fail(error, RP_INVALID,
                   "no file of %s matches '%.100s'; a pattern must match a whole name, such as %.60s", folder,
                   pattern, listing->entries[0]->d_name);
}

static bool list_frames(struct frame_files *files, const char *pattern, struct rp_error *error)
{
    const struct file *folder = &files->source->file;
    struct listing listing = {0};
    const int count =
        scandirat(folder->descriptor, ".", &listing.entries, is_neither_hidden_nor_backup, NULL);
    if (count < 0)
        return file_fail(folder, "read", error);
    listing.count = (size_t)count;
    listing.kinds = calloc(listing.count + 1, sizeof *listing.kinds);
    files->names = calloc(listing.count + 1, sizeof *files->names);
    bool found = ((listing.kinds && files->names) || rp_out_of_memory(error)) &&
                 find_kinds(&listing, folder, pattern, error) &&
                 choose_kind(&listing, folder->name, pattern, &files->kind, error);
    for (size_t each = 0; each < listing.count; each++) {
        if (found && listing.kinds[each] == files->kind)
            found = (files->names[files->count++] = strdup(listing.entries[each]->d_name)) ||
                    rp_out_of_memory(error);
        free(listing.entries[each]);
    }
    free(listing.entries);
    free(listing.kinds);
    return found;
}

bool frame_files_find(struct frame_files *files, const struct source *folder, const char *pattern,
                      struct rp_notes *notes, struct rp_error *error)
{
    *files = (struct frame_files){.source = folder, .notes = notes};
    return list_frames(files, pattern, error) &&
           frame_names_sort(files->names, files->count, folder->file.name, notes, error) &&
           frame_files_begin(files, error);
}

bool frame_files_begin(struct frame_files *files, struct rp_error *error)
{
    /* Rows across frames come back to every file for every piece, so as many stay open as can be spared. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    files->most_kept = (int)rp_min(limit.rlim_cur / 2, INT_MAX);

    if (!(files->files = calloc(files->count, sizeof *files->files)))
        return rp_out_of_memory(error);
    for (size_t each = 0; each < files->count; each++)
        files->files[each].file = file_in(&files->source->file, files->names[each]);
    return true;
}

void frame_files_close(struct frame_files *files)
{
    for (size_t each = 0; files->files && each < files->count; each++)
        file_close(&files->files[each].file);
    for (size_t each = 0; files->names && each < files->count; each++)
        free(files->names[each]);
    free(files->files);
    free(files->names);
}
