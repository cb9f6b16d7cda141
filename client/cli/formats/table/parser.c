#include "client/cli/formats/table/parser.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/table/blocks.h"
#include "common/util.h"

/* In one column an empty row is also how an empty cell looks, and to leave that out would shift every later
 * sample. The same gap after every row is only double spacing. */
static bool check_gaps(struct table_parser *parser, struct rp_error *error)
{
    struct table *table = &parser->table;
    table->block_end_line = parser->found.block_end_line;
    if (parser->options->empty_rows != EMPTY_ROWS_UNSAID)
        return true;
    table->empty_cells_line = parser->found.first_line_of_empty_cells;
    if (!table->block_end_line && parser->found.least_gap != parser->found.most_gap)
        table->block_end_line = parser->found.first_restart;
    const bool evenly_spaced =
        parser->found.most_gap == 0 || (parser->found.least_gap == parser->found.most_gap && table->rows > 2);
    return table->columns > 1 || evenly_spaced ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64 " is empty; give --empty-rows nan if it is a missing value, or "
                   "--empty-rows skip to leave it out",
                   parser->found.first_empty_line);
}

/* pandas and R number the rows, from 0 and from 1, in a first column with no name. */
static bool has_row_numbers(const struct table_parser *parser)
{
    const struct table *table = &parser->table;
    const double *values = table->values;
    if (parser->layout->first_named != 1 || (values[0] != 0 && values[0] != 1))
        return false;
    for (uint64_t row = 0, count = 0; row < table->rows; row++) {
        const double number = values[row * table->columns * doubles_per_value(table)];
        const bool was_empty = isnan(number) && parser->options->empty_rows == EMPTY_ROWS_NAN;
        if (!was_empty && number != values[0] + (double)count++)
            return false;
    }
    return true;
}

/* Drops the columns at either side that have neither a name nor a value. */
static bool trim(struct table_parser *parser, struct rp_error *error)
{
    struct table *table = &parser->table;
    const struct table_layout *layout = parser->layout;
    uint64_t first = parser->found.first_filled, end = parser->found.widest.filled;
    if (layout->named_end) {
        first = has_row_numbers(parser) ? 1 : rp_min(first, layout->first_named);
        end = rp_max(end, layout->named_end);
    }
    if (first >= end)
        return rp_fail(error, RP_INVALID, "it is text with no row of numbers");
    const uint64_t parts = doubles_per_value(table), kept = end - first;
    for (uint64_t row = 0; kept < table->columns && row < table->rows; row++)
        memmove(table->values + row * kept * parts, table->values + (row * table->columns + first) * parts,
                kept * parts * sizeof *table->values);
    table->columns = kept;
    return true;
}

static bool read_rows(struct table_parser *parser, struct rp_error *error)
{
    if (!rows_read_first(parser, error) || !blocks_read(parser, error))
        return parser->bad_line && fail_with_hint(&parser->layout->scope, parser->bad_line, error);
    const struct cell *cell = &parser->doubtful;
    return !parser->found.doubtful_line || parser->found.grouped_line || parser->options->decimal ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64
                   ": \"%s\" is ambiguous; if that is how thousands are set apart, give --decimal %c",
                   parser->found.doubtful_line, excerpt_of(cell->start, cell->end).text,
                   parser->layout->dialect.decimal);
}

static bool check_last_line(const char *text, uint64_t last, struct rp_error *error)
{
    struct text_line line = {.next = text};
    while (line.number < last && line_advance(&line))
        continue;
    return line.number == last ||
           rp_fail(error, RP_INVALID, "it has no line %" PRIu64 ", but ends at line %" PRIu64, last,
                   line.number);
}

bool table_parse(const char *text, const struct table_options *options, uint64_t limit, struct table *table,
                 struct rp_error *error)
{
    struct table_layout layout;
    struct table_parser parser = {options, &layout, .most = limit / sizeof(double),
                                  .found = {.least_gap = UINT64_MAX, .first_filled = UINT64_MAX}};
    if (!check_last_line(text, options->last_line, error) ||
        !table_detect_layout(text, options, &layout, error) || !read_rows(&parser, error) ||
        !trim(&parser, error) || !check_gaps(&parser, error)) {
        free(parser.table.values);
        *table = (struct table){0};
        return false;
    }
    *table = parser.table;
    table->doubtful_header_line = layout.doubtful_header_line;
    table->axis_line = layout.may_begin_with_axis ? layout.first_row.number : 0;
    table->has_gaps =
        table->block_end_line || (table->rows > 1 && parser.found.least_gap != parser.found.most_gap);
    return true;
}
