/* What ImageJ, tifffile and MetaMorph note in a stack's first page about the whole. */
#pragma once

#include "client/cli/formats/tiff/page.h"
#include "common/array.h"

struct notes {
    uint64_t frames;       /* how many there are at least; 0 if the page does not say */
    bool one_directory;    /* they may all follow the first, with no pages of their own */
    struct rp_shape shape; /* of the whole array, if `frames` is not 0 */
};

/* The file is at its first frame, which `page` describes. */
struct notes notes_read(TIFF *tiff, const struct page *page);

/* The page's shape, after those of `axes` that are longer than 1. */
struct rp_shape notes_stack_shape(const struct page *page, const uint64_t *axes, size_t count);
