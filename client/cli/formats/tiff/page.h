/* One page of a TIFF file: what it holds, and its samples. */
#pragma once

#include "client/cli/formats/tiff/file.h"
#include "client/lib/rowpipe.h"

struct page {
    rowpipe_array array; /* (height, width), with an axis of channels first or last, as they are stored */
    uint64_t bytes;      /* of that array */
    uint64_t start;      /* of the samples, if they lie in the file just as in the array; otherwise 0 */
    bool swapped;        /* there, they are in the other byte order */
    bool compressed;

    /* Each plane is a grid of blocks, which are strips or tiles. A band is one row of the grid. */
    uint32_t width, height, block_width, block_height;
    uint16_t planes, interleaved; /* channels: one of the two is 1 */
    uint16_t bits;
    uint64_t block_bytes;
};

/* Moves on from the current page, if need be, to one that is neither a thumbnail nor a mask. */
bool page_find(struct tiff_file *file, bool skip_current, bool *found, struct rp_error *error);

/* Describes the current page, but for its `start`. Fails if it is of a kind that is not read, with a message
 * that does not name it. */
bool page_measure(TIFF *tiff, struct page *page, struct rp_error *error);

/* Describes the current page. Fails unless it can be read, and all its blocks lie within the file. */
bool page_describe(struct tiff_file *file, struct page *page, struct rp_error *error);

/* Decodes pages a band at a time. It starts as zeros. */
struct page_decoder {
    struct page page;
    uint32_t plane, line; /* where the next band begins */
    uint8_t *band, *block;
    size_t band_size, band_used;
};

/* Begins on the file's current page. */
bool page_begin(struct page_decoder *decoder, const struct page *page, struct rp_error *error);

/* Gives the page's next `size` bytes, in the machine's byte order. */
bool page_read(struct page_decoder *decoder, struct tiff_file *file, void *data, size_t size,
               struct rp_error *error);

void page_decoder_free(struct page_decoder *decoder);
