/* Some of a TIFF file's pages, which are an array of their own: an image of OME's, or those of one size. */
#pragma once

#include <stddef.h>

#include "common/array.h"

/* Pages that follow one another, both in their file and in their series. */
struct page_run {
    uint64_t frame; /* of the series, for the first of them */
    uint64_t page;  /* in the file, from 0, thumbnails included */
    uint64_t count;
    char *file; /* NULL for the file that was opened; any other lies beside it */
};

struct series {
    struct rp_shape axes;  /* those that its pages lie along, the slowest first, and only if longer than 1 */
    struct rp_shape whole; /* if it has a rank, the array's shape, as tifffile or ImageJ noted it */
    uint64_t frames;
    uint64_t width, height, times, slices, channels; /* as OME states them, or 0 */
    struct page_run *runs;                           /* with each frame once */
    size_t run_count;
    char fault[160]; /* why it cannot be read, if so: "has no page for frame 3 of 6" */
};

struct series_list {
    struct series *all;
    size_t count;
};

bool series_is_in_one_file(const struct series *series);

void series_list_free(struct series_list *list);

/* Makes room for one more item, which is zero. On failure it returns NULL, and the items stay. */
void *grow_by_one(void *items, size_t count, size_t item_size);
