/* Cuts a table's text, which ends in a NUL, into lines, and a line into cells. */
#pragma once

#include "client/cli/array/table_options.h"
#include "common/error.h"

/* Which column of the file, counted from 1, is the `count`th that the range keeps. */
uint64_t column_number(struct column_range range, uint64_t count);

/* To start before the first line of a text, set `next` alone. */
struct text_line {
    const char *start, *end; /* without the line's end, or a comment after its cells */
    const char *next;
    uint64_t number;             /* from 1 */
    uint64_t last;               /* the text ends after this line, unless it is 0 */
    struct column_range columns; /* the cells outside it are passed over */
};

/* Both are false at the end of the text. The second passes over comments and empty rows. */
bool line_advance(struct text_line *line);
bool line_advance_to_content(struct text_line *line);

bool line_is_empty_row(const struct text_line *line);

/* Where two fit a table, the earlier wins: 1,5;2,5 has decimal commas. */
#define TABLE_SEPARATORS ";|\t, "

struct dialect {
    char separator; /* ' ' is any run of spaces and tabs, and '\n' leaves a line whole */
    char decimal;   /* 0 takes either mark */
};

enum cell_kind { CELL_EMPTY, CELL_TEXT, CELL_REAL, CELL_COMPLEX };

enum grouping {
    GROUPING_NONE,
    GROUPING_DOUBTFUL, /* 1,234 and 1 234 have another reading */
    GROUPING_SURE,     /* 1,234.5 and 1,234,567 have none */
};

struct cell {
    const char *start, *end; /* without quotes and padding */
    enum cell_kind kind;
    enum grouping grouping; /* of its thousands */
    bool quoted;
    double real, imaginary; /* NaN and 0 if it is empty */
};

struct cells {
    const char *at, *end; /* `at` is NULL after the last */
    struct dialect dialect;
    const struct column_gap *gap; /* the next, or NULL */
    uint64_t given;
};

struct cells cells_of(const struct text_line *line, struct dialect dialect);
bool cells_next(struct cells *cells, struct cell *cell);

/* Reads the cell's text again with that decimal mark, and tells whether it is a number. */
bool cell_read(struct cell *cell, char decimal);

static inline bool cell_is_number(const struct cell *cell)
{
    return cell->kind == CELL_REAL || cell->kind == CELL_COMPLEX;
}

/* Whether the whole line could be a single number, as 1,5 could. */
bool line_is_one_number(const struct text_line *line);

struct excerpt {
    char text[120];
};

/* The start of some text, safe to print. It lasts to the end of the full expression. */
struct excerpt excerpt_of(const char *start, const char *end);

/* Names the line's first cell of text, and returns false. */
bool fail_at_text(const struct text_line *line, char separator, struct rp_error *error);
