/* The numbers of a table that has been read from text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct table {
    double *values; /* row after row; the caller frees them */
    uint64_t rows, columns;
    bool is_complex; /* then each value is two doubles */
    bool has_gaps;   /* comments or empty rows set some rows apart from the others */

    /* Lines at which the table may not be what its author meant, or 0. */
    uint64_t empty_cells_line;     /* the first row of empty cells that was left out unasked */
    uint64_t axis_line;            /* the first row, if it may hold the columns' coordinates */
    uint64_t doubtful_header_line; /* the header's last, if it may be a mistyped row */
    uint64_t block_end_line;       /* the first row after which another block of rows seems to begin */
};
