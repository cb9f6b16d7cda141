/* Reads a long table on several threads, in blocks of lines, since strtod takes most of the time.
 *
 * Each block gets a copy of the parser. Its values count only if the copy found nothing new and nothing
 * wrong, as in nearly all of a table. Any other block is read again in its turn. So the result and the errors
 * are those of one thread. */
#pragma once

#include "client/cli/formats/table/rows.h"

/* Reads all the rows after the parser's. */
bool blocks_read(struct table_parser *parser, struct rp_error *error);
