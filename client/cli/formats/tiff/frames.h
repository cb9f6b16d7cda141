/* The files that a stack's frames lie in: one TIFF file, or those of a folder in natural order. */
#pragma once

#include "client/cli/formats/source.h"

struct frame_files {
    const struct source *source;
    size_t count;
    struct frame_file *files; /* NULL unless the source is a folder */
    struct file passing;      /* the one open file that there was no room to keep */
    int most_kept;            /* files stay open while their descriptors are below this */
};

/* Close the files even if this fails. */
bool frame_files_find(struct frame_files *files, const struct source *source, struct rp_error *error);
void frame_files_close(struct frame_files *files);

/* The file stays open at least until the next call. */
const struct file *frame_files_open(struct frame_files *files, size_t index, struct rp_error *error);
