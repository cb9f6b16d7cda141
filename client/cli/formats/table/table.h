/* A table of numbers in text, as people and programs save them. This parser knows no file. */
#pragma once

#include <stdint.h>

#include "common/error.h"

/* Zero is every column. */
struct column_range {
    uint64_t skipped, kept; /* if `kept` is 0, all the rest are */
};

enum empty_rows { EMPTY_ROWS_UNSAID, EMPTY_ROWS_SKIP, EMPTY_ROWS_NAN };

/* What a user may say where a table is ambiguous. Zero leaves it to the text. */
struct table_options {
    char separator; /* ' ' stands for any run of spaces and tabs */
    char decimal;
    bool skips; /* then the first `skip_lines` are ignored, and no row of numbers is taken for a header */
    uint64_t skip_lines;
    uint64_t last_line;          /* counted from 1; those after it are ignored */
    struct column_range columns; /* this needs a separator, since text may hide which it is */
    enum empty_rows empty_rows;  /* between rows of numbers */
};

struct table {
    double *values; /* row after row; the caller frees them */
    uint64_t rows, columns;
    bool is_complex; /* then each value is two doubles */

    /* Lines at which the table may not be what its author meant, or 0. */
    uint64_t empty_cells_line; /* the first row of empty cells that was left out unasked */
    uint64_t axis_line;        /* the first row, if it may hold the columns' coordinates */
    uint64_t block_end_line;   /* the first row after which another block of rows seems to begin */
};

/* `text` has a NUL after its `size` bytes. The values may take `limit` bytes, past which the error is
 * RP_LIMIT. An error names its line, but not the file. */
bool table_parse(const char *text, size_t size, const struct table_options *options, uint64_t limit,
                 struct table *table, struct rp_error *error);
