/* Copies of rows between the forms that they take on the client: packed, in their array, or in an array of
 * the other order. Most rows need none, and go between the socket and their array by an rp_cursor. */
#pragma once

#include "common/array.h"
#include "common/span.h"

/* Rows, and where they lie. */
struct rp_row_view {
    uint8_t *base;
    struct rp_span span;
    unsigned sample_bytes;
};

/* How a job's rows are numbered on the wire. */
struct rp_numbering {
    struct rp_shape shape; /* the input's */
    unsigned axis;
    bool fortran;
    uint64_t rows, inner;
};

void rp_numbering_set_order(struct rp_numbering *numbering, bool fortran);

/* Both views must hold rows [first, first + count). */
void rp_copy_rows(const struct rp_row_view *to, const struct rp_row_view *from, uint64_t first,
                  uint64_t count);

/* `transposed` is a whole array in the other order than the numbering's, with rows as long as the view's. */
void rp_gather_rows(const struct rp_row_view *to, const uint8_t *transposed,
                    const struct rp_numbering *numbering, uint64_t first, uint64_t count);
void rp_scatter_rows(uint8_t *transposed, const struct rp_row_view *from,
                     const struct rp_numbering *numbering);
