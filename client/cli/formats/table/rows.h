/* Reads a table's rows one after another, once its layout is known. */
#pragma once

#include "client/cli/formats/table/layout.h"
#include "client/cli/formats/table/table.h"

/* The width of a row, with and without the empty cells at its end. */
struct width {
    uint64_t cells, filled, line;
};

/* What the rows so far have shown, beside their values. Each line is the first of its kind, or 0. It has no
 * padding, so memcmp tells whether more rows have shown anything new. */
struct findings {
    struct width widest;          /* the first row that is filled furthest */
    struct width odd;             /* the first with other separators at its end than the first row has */
    uint64_t first_filled;        /* the first column with anything in it */
    uint64_t least_gap, most_gap; /* of empty rows between one row and the next */
    uint64_t doubtful_line;       /* has a cell like 1,234 that was taken to have thousands */
    uint64_t grouped_line;        /* has one that surely does */
    uint64_t first_empty_line, first_line_of_empty_cells;
    uint64_t block_end_line; /* a row with a comment after it */
    uint64_t first_restart;  /* a row after which come empty rows, and the table's first value again */
};

struct table_parser {
    const struct table_options *options;
    const struct table_layout *layout;
    struct table table;         /* until it is trimmed, its columns are the cells of the first row */
    uint64_t count, room, most; /* of doubles */
    struct text_line row;       /* the last that was read */
    double first_value;
    struct findings found;
    struct cell doubtful; /* on that line of the findings */
    uint64_t bad_line;    /* after a failure that other flags might avoid */
};

static inline unsigned doubles_per_value(const struct table *table)
{
    return table->is_complex ? 2 : 1;
}

bool rows_read_first(struct table_parser *parser, struct rp_error *error);

/* Goes on until it has read a row that starts at or after `end`, or the table ends. */
bool rows_read_to(struct table_parser *parser, const char *end, struct rp_error *error);

/* Adds the values of rows that were read elsewhere. */
bool rows_append(struct table_parser *parser, const double *values, uint64_t count, struct rp_error *error);
