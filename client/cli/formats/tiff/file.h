/* libtiff on one of our files, with its errors kept for an rp_error and off standard error. */
#pragma once

#include <tiffio.h>

#include "client/cli/io/file.h"

/* It must stay where it is while it is open. */
struct tiff_file {
    TIFF *tiff;
    struct file file; /* the descriptor is borrowed */
    uint64_t position, size;
    unsigned page;      /* the current one, from 1 */
    bool skips_writing; /* what libtiff writes is in the file already */

    bool cut_off;            /* libtiff has asked for bytes past the end */
    struct rp_error failure; /* has a code once a read, a write or a decoder has failed */
    char message[160];       /* the first */
};

/* Strips stay as they are stored. */
#define TIFF_READ_MODE "rc"

bool tiff_has_magic(const uint8_t *head, size_t size);

/* `mode` is TIFFOpen's. Close the file even if this fails. */
bool tiff_open(struct tiff_file *file, const struct file *on, const char *mode, struct rp_error *error);
void tiff_close(struct tiff_file *file);

/* Where the directory of each page lies, thumbnails included. */
struct directories {
    uint64_t *offsets; /* the caller frees them, even after a failure */
    size_t count;
};

/* The file is at its first page, and is left at its last. */
bool tiff_list_directories(struct tiff_file *file, struct directories *directories, struct rp_error *error);

/* Goes straight to the page of that number, whose directory lies there. */
bool tiff_go_to(struct tiff_file *file, unsigned page, uint64_t directory, struct rp_error *error);

/* Fails unless a call of libtiff's `succeeded`, and nothing went wrong that it would overlook. */
bool tiff_check(struct tiff_file *file, bool succeeded, struct rp_error *error);

/* Puts the file's name and the page in front of the error's message, and is false. */
bool tiff_blame_page(const struct tiff_file *file, struct rp_error *error);
