/* Cuts a text of several tables, or of a table and then more text, into sections of one table each. */
#pragma once

#include <stddef.h>

#include "client/cli/formats/table/parser.h"

enum { MOST_SECTIONS = 10000 };

/* From the end of the table before, so with its own titles and header, to its last row. */
struct section {
    size_t start, end; /* in the text */
    uint64_t lines_before, last_line;
};

struct sections {
    struct section *all; /* the caller frees them */
    size_t count;
    char separator;         /* 0 if neither the user nor the text names one */
    uint64_t trailing_line; /* the first of any text after the last table, or 0 */
    bool are_too_many;      /* then none are given */
};

/* Finds none where a row is damaged or ragged. Empty rows within a table end it only `at_empty_rows`. */
bool sections_find(const char *text, const struct table_options *options, bool at_empty_rows,
                   struct sections *sections, struct rp_error *error);

/* As table_parse. The text is changed only during the call. */
bool section_parse(char *text, const struct sections *sections, size_t index,
                   const struct table_options *options, uint64_t limit, struct table *table,
                   struct rp_error *error);
