/* Finds the flags that would read a table which was refused. It also finds where each of several tables ends.
 */
#pragma once

#include "client/cli/formats/table/cells.h"

/* The part of the text that the user's flags leave. */
struct scope {
    struct text_line top; /* the line before it */
    char separator;       /* 0 if it is not known */
    bool omits_hints;
};

/* Adds to the error the flags for every block of rows, so that following them loses no numbers. Where a row
 * is damaged, any flags would, and none are given. Returns false. */
bool fail_with_hint(const struct scope *scope, uint64_t bad_line, struct rp_error *error);

/* The whole error, where every line has text in it, such as a column of dates. */
bool fail_without_rows(const struct scope *scope, struct rp_error *error);

/* Calls `found` with the last row of each table, until that returns false. Tables are set apart by text,
 * comments or, if `at_empty_rows`, empty rows. It returns false at a row that is damaged or ragged, since the
 * rows around that are not whole tables. */
bool find_table_ends(const struct scope *scope, bool at_empty_rows,
                     bool (*found)(void *context, const struct text_line *last_row), void *context);
