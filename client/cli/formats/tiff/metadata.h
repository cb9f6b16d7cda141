/* What ImageJ, tifffile and MetaMorph record in a stack's first page about the whole. */
#pragma once

#include "client/cli/formats/tiff/page.h"
#include "client/cli/formats/tiff/series.h"
#include "common/notes.h"

struct metadata {
    uint64_t frames;       /* how many there are at least; 0 if the page does not say */
    bool one_directory;    /* they may all follow the first, with no pages of their own */
    struct rp_shape shape; /* of the whole array, if `frames` is not 0 */
};

/* The file is at its first frame, which `page` describes. */
struct metadata metadata_read(TIFF *tiff, const struct page *page);

/* Adds a note if the file's metadata gives its samples or its `frames` a meaning that is not applied. The
 * file is at its first frame. */
void metadata_note_unapplied(const struct tiff_file *file, uint64_t frames, struct rp_notes *notes);

/* `page` is any of the series. The message of a failure goes on from "a series that". */
bool metadata_series_array(const struct series *series, const struct page *page, rowpipe_array *array,
                           struct rp_error *error);

/* The page's shape, after those of `axes` that are longer than 1. */
struct rp_shape metadata_stack_shape(const struct page *page, const uint64_t *axes, size_t count);
