/* Finds the flags that would read a table which was refused. It shapes only messages, and never an array. */
#pragma once

#include "client/cli/formats/table/cells.h"

/* The part of the text that the user's flags leave. */
struct scope {
    struct text_line top; /* the line before it */
    char separator;       /* 0 if it is not known */
};

/* Adds to the error the flags for every block of rows, so that following them loses no numbers. Where a row
 * is damaged, any flags would, and none are given. Returns false. */
bool fail_with_hint(const struct scope *scope, uint64_t bad_line, struct rp_error *error);

/* The whole error, where every line has text in it, such as a column of dates. */
bool fail_without_rows(const struct scope *scope, struct rp_error *error);
