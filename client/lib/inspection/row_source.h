/* The rows of an input that is being inspected, be they in memory or behind a stream's callback. */
#pragma once

#include "client/lib/job/copy.h"
#include "client/lib/rowpipe.h"

struct rp_row_source {
    const rowpipe_array *input;
    rowpipe_stream stream; /* the caller's; all zero if there is none */
    struct rp_numbering numbering;
    enum rp_type type;
    uint64_t length; /* of a row, or of a whole plane */
};

bool rp_row_source_init(struct rp_row_source *source, const rowpipe_array *input, rowpipe_axes axes,
                        const rowpipe_stream *stream, struct rp_error *error);

/* As a stream's `read`. */
bool rp_row_source_read(const struct rp_row_source *source, uint64_t first_row, uint64_t rows, void *piece,
                        struct rp_error *error);

/* A row's place on each of the other axes. */
struct rp_row_index {
    uint64_t along[RP_MAX_DIMENSIONS];
};

/* Between that and the row's number, in C order or in Fortran's. */
struct rp_row_index rp_row_index_of(const struct rp_row_source *source, uint64_t row, bool fortran);
uint64_t rp_row_number_of(const struct rp_row_source *source, struct rp_row_index index, bool fortran);

/* Checks a caller's index, whose entries may count from the end. */
bool rp_row_index_import(const struct rp_row_source *source, const int64_t *given, size_t count,
                         struct rp_row_index *index, struct rp_error *error);
