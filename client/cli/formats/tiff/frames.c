#include "client/cli/formats/tiff/frames.h"

#include <ctype.h>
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
#include "common/util.h"

struct frame_file {
    char *name; /* within the folder */
    struct file file;
};

/* Runs of digits compare as numbers, and letters in either case alike. versionsort would put z02 before z1.
 */
static int compare_naturally(const struct dirent **first, const struct dirent **second)
{
    static const char digits[] = "0123456789";
    const char *a = (*first)->d_name, *b = (*second)->d_name;
    while (*a || *b) {
        size_t length = 1;
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = strspn(a, digits);
            if (length != strspn(b, digits))
                return length < strspn(b, digits) ? -1 : 1;
        }
        const int order = strncasecmp(a, b, length);
        if (order)
            return order;
        a += length;
        b += length;
    }
    return strcmp((*first)->d_name, (*second)->d_name);
}

static bool ends_with(const char *name, const char *end)
{
    return strlen(name) >= strlen(end) && !strcasecmp(name + strlen(name) - strlen(end), end);
}

static int is_neither_hidden_nor_backup(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !ends_with(entry->d_name, "~") && !ends_with(entry->d_name, ".bak");
}

const struct file *frame_files_open(struct frame_files *files, size_t index, struct rp_error *error)
{
    if (!files->files)
        return &files->source->file;
    struct frame_file *frame = &files->files[index];
    if (frame->file.descriptor >= 0)
        return &frame->file;

    file_close(&files->passing);
    files->passing = frame->file;
    files->passing.descriptor =
        openat(files->source->file.descriptor, frame->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (files->passing.descriptor < 0) {
        file_fail(&frame->file, "read", error);
        return NULL;
    }
    if (files->passing.descriptor >= files->most_kept)
        return &files->passing;
    frame->file = files->passing;
    files->passing.descriptor = -1;
    return &frame->file;
}

/* A TIFF file is a frame whatever its name. So is a file that is named like one: if it is damaged, leaving it
 * out would shift every later frame. */
static bool add_if_frame(struct frame_files *files, const char *name, struct rp_error *error)
{
    const struct file *folder = &files->source->file;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", folder->name, ends_with(folder->name, "/") ? "" : "/", name);
    struct file file = file_named(path);

    if (!ends_with(name, ".tif") && !ends_with(name, ".tiff")) {
        struct stat status;
        if (fstatat(folder->descriptor, name, &status, 0) < 0 || !S_ISREG(status.st_mode))
            return true;
        uint8_t head[4];
        size_t size = 0;
        file.descriptor = openat(folder->descriptor, name, O_RDONLY | O_CLOEXEC);
        const bool read = file.descriptor < 0 ? file_fail(&file, "read", error)
                                              : file_read(&file, head, sizeof head, &size, error);
        file_close(&file);
        if (!read || !tiff_has_magic(head, size))
            return read;
    }
    struct frame_file *frame = &files->files[files->count++];
    *frame = (struct frame_file){strdup(name), file};
    return frame->name || rp_out_of_memory(error);
}

bool frame_files_find(struct frame_files *files, const struct source *source, struct rp_error *error)
{
    *files = (struct frame_files){.source = source, .count = !source->is_folder, .passing.descriptor = -1};
    if (!source->is_folder)
        return true;
    /* Rows across frames come back to every file for every piece, so as many stay open as can be spared. */
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    files->most_kept = (int)rp_min(limit.rlim_cur / 2, INT_MAX);

    struct dirent **entries;
    const int count =
        scandirat(source->file.descriptor, ".", &entries, is_neither_hidden_nor_backup, compare_naturally);
    if (count < 0)
        return file_fail(&source->file, "read", error);
    files->files = calloc((size_t)count + 1, sizeof *files->files);
    bool found = files->files || rp_out_of_memory(error);
    for (int each = 0; each < count; each++) {
        found = found && add_if_frame(files, entries[each]->d_name, error);
        free(entries[each]);
    }
    free(entries);
    return found && (files->count || rp_fail(error, RP_INVALID, "%s is a folder with no TIFF frames in it",
                                             source->file.name));
}

void frame_files_close(struct frame_files *files)
{
    for (size_t each = 0; files->files && each < files->count; each++) {
        file_close(&files->files[each].file);
        free(files->files[each].name);
    }
    free(files->files);
    file_close(&files->passing);
}
