/* Works out how a table is written and where its numbers begin, or says why that cannot be told. */
#pragma once

#include "client/cli/formats/table/cells.h"
#include "client/cli/formats/table/hints.h"

struct table_layout {
    struct scope scope;
    struct dialect dialect;
    struct text_line first_row;
    /* The header names the columns from `first_named` up to `named_end`. Both are 0 if there is none. */
    uint64_t first_named, named_end;
    bool may_begin_with_axis;      /* the first row is kept, but may hold the columns' coordinates */
    uint64_t doubtful_header_line; /* it is left out, but may be a mistyped row; 0 if there is none */
};

struct scope table_scope(const char *text, const struct table_options *options);

bool table_detect_layout(const char *text, const struct table_options *options, struct table_layout *layout,
                         struct rp_error *error);

/* Turns the zero bytes that pad a header's fields into spaces, and fails at any other. The text has one more
 * after its `size` bytes. */
bool table_blank_padding(char *text, size_t size, const struct table_options *options,
                         struct rp_error *error);
