/* A table of numbers in text, as people and programs save them. This parser knows no file. */
#pragma once

#include <stdint.h>

#include "client/cli/array/table_options.h"
#include "common/error.h"

struct table {
    double *values; /* row after row; the caller frees them */
    uint64_t rows, columns;
    bool is_complex; /* then each value is two doubles */
    bool has_gaps;   /* comments or empty rows set some rows apart from the others */

    /* Lines at which the table may not be what its author meant, or 0. */
    uint64_t empty_cells_line; /* the first row of empty cells that was left out unasked */
    uint64_t axis_line;        /* the first row, if it may hold the columns' coordinates */
    uint64_t block_end_line;   /* the first row after which another block of rows seems to begin */
};

/* The values may take `limit` bytes, past which the error is
 * RP_LIMIT. An error names its line, but not the file. */
bool table_parse(const char *text, const struct table_options *options, uint64_t limit, struct table *table,
                 struct rp_error *error);
