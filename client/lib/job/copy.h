/* Copies of rows between the forms that they take on the client: packed, or in their array. Most rows need
 * none, and go between the socket and their array by an rp_cursor. */
#pragma once

#include "common/items.h"

/* Rows, and where they lie. */
struct rp_row_view {
    uint8_t *base;
    struct rp_span span;
    unsigned sample_bytes;
};

/* How a job's rows are numbered on the wire. */
struct rp_numbering {
    struct rp_shape shape; /* the input's */
    struct rp_axes axes;
    bool fortran;
    uint64_t rows, inner;
};

void rp_numbering_set_order(struct rp_numbering *numbering, bool fortran);

/* Both views must hold rows [first, first + count). */
void rp_copy_rows(const struct rp_row_view *to, const struct rp_row_view *from, uint64_t first,
                  uint64_t count);

/* The array that has such an item for each of the numbering's, and lies in this order. */
struct rp_scattered rp_numbering_scattered(const struct rp_numbering *numbering, struct rp_item item,
                                           unsigned sample_bytes, bool fortran);
