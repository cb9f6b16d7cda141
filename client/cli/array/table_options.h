/* The flags that say how to read a text table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MOST_COLUMN_GAPS = 64 };

/* Columns that are left out of a range, once `after` of those in it have been kept. */
struct column_gap {
    uint64_t after, width;
};

/* Zero is every column. */
struct column_range {
    uint64_t skipped, kept;        /* if `kept` is 0, all the rest are */
    const struct column_gap *gaps; /* NULL, or in order up to one of no width */
};

static inline bool is_every_column(struct column_range range)
{
    return !range.skipped && !range.kept && !range.gaps;
}

enum empty_rows { EMPTY_ROWS_UNSAID, EMPTY_ROWS_SKIP, EMPTY_ROWS_NAN };

/* What a user may say where a table is ambiguous. Zero leaves it to the text. */
struct table_options {
    char separator; /* ' ' stands for any run of spaces and tabs */
    char decimal;
    bool skips; /* then the first `skip_lines` are ignored, and no row of numbers is taken for a header */
    uint64_t skip_lines;
    uint64_t last_line;          /* counted from 1; those after it are ignored */
    struct column_range columns; /* this needs a separator, since text may hide which it is */
    uint64_t lines_before;       /* where the text is a part of its file, so that lines keep their numbers */
    enum empty_rows empty_rows;  /* between rows of numbers */
    bool omits_hints;            /* a refusal does not say which flags would help, which is slow to find */
};
