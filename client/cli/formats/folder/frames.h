/* The files that a stack's frames lie in: one file, or those of a folder in the order of their names. */
#pragma once

#include "client/cli/io/source.h"
#include "common/notes.h"

enum frame_kind { FRAMES_TIFF, FRAMES_PNG, FRAMES_JPEG, FRAME_KINDS };

struct frame_files {
    const struct source *source;
    struct rp_notes *notes;
    size_t count;
    enum frame_kind kind;
    char **names; /* within the folder; this and `files` are NULL for any other source */
    struct frame_file *files;
    struct frame_file *transient; /* the one open file that there was no room to keep, if any */
    int most_kept;                /* files stay open while their descriptors are below this */
};

static inline struct frame_files frame_files_single(const struct source *source)
{
    return (struct frame_files){.source = source, .count = 1};
}

/* The frames of a folder, or those whose names match a pattern as in the shell. Close the files even if this
 * fails. */
bool frame_files_find(struct frame_files *files, const struct source *folder, const char *pattern,
                      struct rp_notes *notes, struct rp_error *error);

/* In place of that, for files whose `source`, `notes`, `names` and `count` the caller has set. */
bool frame_files_begin(struct frame_files *files, struct rp_error *error);

void frame_files_close(struct frame_files *files);

/* The file stays open at least until the next call. */
const struct file *frame_files_open(struct frame_files *files, size_t index, struct rp_error *error);

/* Fails if a file of a folder changed between its first opening and its last reading. */
bool frame_files_check_unchanged(const struct frame_files *files, struct rp_error *error);
