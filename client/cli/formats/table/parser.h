/* Reads a table of numbers in text, as people and programs save them. This parser knows no file. */
#pragma once

#include "client/cli/array/table_options.h"
#include "client/cli/formats/table/table.h"
#include "common/error.h"

/* The values may take `limit` bytes, past which the error is RP_LIMIT. An error names its line, but not the
 * file. */
bool table_parse(const char *text, const struct table_options *options, uint64_t limit, struct table *table,
                 struct rp_error *error);
