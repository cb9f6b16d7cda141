#include "client/cli/formats/tiff/frames.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "client/cli/formats/tiff/file.h"
#include "client/cli/formats/tiff/names.h"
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

/* A TIFF file is a frame whatever its name. So is a file that is named like one: if it is damaged, leaving it
 * out would shift every later frame. */
static bool add_if_frame(struct frame_files *files, const char *name, struct rp_error *error)
{
    const struct file *folder = &files->source->file;
    if (!ends_with(name, ".tif") && !ends_with(name, ".tiff")) {
        struct stat status;
        if (fstatat(folder->descriptor, name, &status, 0) < 0 || !S_ISREG(status.st_mode))
            return true;
        struct file file = file_in(folder, name);
        uint8_t head[4];
        size_t size = 0;
        file.descriptor = openat(folder->descriptor, name, O_RDONLY | O_CLOEXEC);
        const bool read = file.descriptor < 0 ? file_fail(&file, "read", error)
                                              : file_read(&file, head, sizeof head, &size, error);
        file_close(&file);
        if (!read || !tiff_has_magic(head, size))
            return read;
    }
    return (files->names[files->count++] = strdup(name)) || rp_out_of_memory(error);
}

static bool list_frames(struct frame_files *files, struct rp_error *error)
{
    const struct file *folder = &files->source->file;
    struct dirent **entries;
    const int count = scandirat(folder->descriptor, ".", &entries, is_neither_hidden_nor_backup, NULL);
    if (count < 0)
        return file_fail(folder, "read", error);
    files->names = calloc((size_t)count + 1, sizeof *files->names);
    bool found = files->names || rp_out_of_memory(error);
    for (int each = 0; each < count; each++) {
        found = found && add_if_frame(files, entries[each]->d_name, error);
        free(entries[each]);
    }
    free(entries);
    return found && (files->count ||
                     rp_fail(error, RP_INVALID, "%s is a folder with no TIFF frames in it", folder->name));
}

bool frame_files_find(struct frame_files *files, const struct source *source, struct rp_notes *notes,
                      struct rp_error *error)
{
    *files = (struct frame_files){.source = source, .notes = notes, .count = !source->is_folder};
    if (!source->is_folder)
        return true;
    /* Rows across frames come back to every file for every piece, so as many stay open as can be spared. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    files->most_kept = (int)rp_min(limit.rlim_cur / 2, INT_MAX);

    if (!list_frames(files, error) ||
        !frame_names_sort(files->names, files->count, source->file.name, notes, error))
        return false;
    if (!(files->files = calloc(files->count, sizeof *files->files)))
        return rp_out_of_memory(error);
    for (size_t each = 0; each < files->count; each++)
        files->files[each].file = file_in(&source->file, files->names[each]);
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
