#include "client/cli/formats/table/rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"
#include "common/util.h"

static bool make_room(struct table_parser *parser, uint64_t count, struct rp_error *error)
{
    if (count <= parser->room)
        return true;
    if (count > parser->most)
        return rp_fail(error, RP_LIMIT, "its numbers need more than the limit of %" PRIu64 " bytes",
                       parser->most * sizeof(double));
    parser->room = rp_min(2 * count + 1024, parser->most);
    double *values = reallocarray(parser->table.values, parser->room, sizeof *values);
    if (!values)
        return rp_out_of_memory(error);
    parser->table.values = values;
    return true;
}

static bool make_complex(struct table_parser *parser, struct rp_error *error)
{
    if (!make_room(parser, 2 * parser->count, error))
        return false;
    double *values = parser->table.values;
    for (uint64_t each = parser->count; each-- > 0;) {
        values[2 * each] = values[each];
        values[2 * each + 1] = 0;
    }
    parser->count *= 2;
    parser->table.is_complex = true;
    return true;
}

static inline bool append(struct table_parser *parser, const struct cell *cell, struct rp_error *error)
{
    struct table *table = &parser->table;
    if (cell->kind == CELL_COMPLEX && !table->is_complex && !make_complex(parser, error))
        return false;
    if (!make_room(parser, parser->count + doubles_per_value(table), error))
        return false;
    table->values[parser->count++] = cell->real;
    if (table->is_complex)
        table->values[parser->count++] = cell->imaginary;
    return true;
}

static bool fail_text(struct table_parser *parser, const struct text_line *line, uint64_t column,
                      struct cell cell, struct rp_error *error)
{
    const char decimal = parser->layout->dialect.decimal;
    rp_error_set(error, RP_INVALID, "line %" PRIu64 ", column %" PRIu64 ": \"%s\" is not a number",
                 line->number, column_number(line->columns, column + 1),
                 excerpt_of(cell.start, cell.end).text);
    if (cell_read(&cell, decimal == '.' ? ',' : '.'))
        rp_append(error->message, sizeof error->message, " in a table with decimal %s",
                  decimal == '.' ? "points" : "commas");
    parser->bad_line = line->number;
    return false;
}

static bool fail_ragged(struct table_parser *parser, struct width row, struct width other,
                        struct rp_error *error)
{
    const struct column_range columns = parser->options->columns;
    rp_error_set(error, RP_INVALID,
                 "the table is ragged: line %" PRIu64 " ends at column %" PRIu64 ", but line %" PRIu64
                 " at column %" PRIu64,
                 row.line, column_number(columns, row.filled), other.line,
                 column_number(columns, other.filled));
    parser->bad_line = row.line;
    return false;
}

/* Rows may differ in the separators at their ends, but then none of those stands for an empty cell. */
static bool check_width(struct table_parser *parser, struct width row, struct rp_error *error)
{
    const bool is_odd = row.cells != parser->table.columns;
    if (is_odd && row.filled != parser->found.widest.filled)
        return fail_ragged(parser, row, parser->found.widest, error);
    if (is_odd && !parser->found.odd.line)
        parser->found.odd = row;
    if (row.filled > parser->found.widest.filled || !parser->found.widest.line)
        parser->found.widest = row;
    return !parser->found.odd.line || parser->found.odd.filled == parser->found.widest.filled ||
           fail_ragged(parser, parser->found.odd, parser->found.widest, error);
}

static void note_grouping(struct table_parser *parser, const struct text_line *line, const struct cell *cell)
{
    if (cell->grouping == GROUPING_SURE && !parser->found.grouped_line)
        parser->found.grouped_line = line->number;
    if (cell->grouping == GROUPING_DOUBTFUL && !parser->found.doubtful_line) {
        parser->doubtful = *cell;
        parser->found.doubtful_line = line->number;
    }
}

/* Cells that the row lacks are NaN. */
static bool end_row(struct table_parser *parser, uint64_t cells, struct rp_error *error)
{
    for (uint64_t column = cells; column < parser->table.columns; column++)
        if (!append(parser, &(struct cell){.real = NAN}, error))
            return false;
    parser->table.rows++;
    return true;
}

static bool read_row(struct table_parser *parser, const struct text_line *line, struct rp_error *error)
{
    struct table *table = &parser->table;
    struct cells cells = cells_of(line, parser->layout->dialect);
    struct width row = {.line = line->number};
    for (struct cell cell; cells_next(&cells, &cell); row.cells++) {
        if (cell.kind == CELL_TEXT)
            return fail_text(parser, line, row.cells, cell, error);
        if (cell.grouping != GROUPING_NONE)
            note_grouping(parser, line, &cell);
        if (cell.kind != CELL_EMPTY || cell.quoted) {
            parser->found.first_filled = rp_min(parser->found.first_filled, row.cells);
            row.filled = row.cells + 1;
        }
        if ((table->rows == 0 || row.cells < table->columns) && !append(parser, &cell, error))
            return false;
    }
    if (table->rows == 0)
        table->columns = row.cells;
    if (row.cells < line->columns.kept)
        return rp_fail(error, RP_INVALID, "line %" PRIu64 " has no column %" PRIu64, line->number,
                       column_number(line->columns, line->columns.kept));
    if (!check_width(parser, row, error))
        return false;
    return end_row(parser, row.cells, error);
}

static bool begins_like_first_row(const struct table_parser *parser, const struct text_line *line)
{
    struct cells cells = cells_of(line, parser->layout->dialect);
    struct cell cell;
    return cells_next(&cells, &cell) && cell.real == parser->first_value;
}

/* Deals with the comments and empty rows between the row on `line` and the `next`. */
static bool pass_gap(struct table_parser *parser, struct text_line line, const struct text_line *next,
                     struct rp_error *error)
{
    const char separator = parser->layout->dialect.separator;
    const uint64_t row_line = line.number;
    uint64_t gap = 0;
    while (line.number + 1 < next->number && line_advance(&line)) {
        if (!line_is_empty_row(&line)) {
            if (!parser->found.block_end_line)
                parser->found.block_end_line = row_line;
            continue;
        }
        gap++;
        if (!parser->found.first_empty_line)
            parser->found.first_empty_line = line.number;
        if (!parser->found.first_line_of_empty_cells && separator != ' ' &&
            memchr(line.start, separator, (size_t)(line.end - line.start)))
            parser->found.first_line_of_empty_cells = line.number;
        if (parser->options->empty_rows == EMPTY_ROWS_NAN && !end_row(parser, 0, error))
            return false;
    }
    if (gap > 0 && !parser->found.first_restart && begins_like_first_row(parser, next))
        parser->found.first_restart = row_line;
    parser->found.least_gap = rp_min(parser->found.least_gap, gap);
    parser->found.most_gap = rp_max(parser->found.most_gap, gap);
    return true;
}

/* Some instruments close a table with a word such as END. */
static bool is_closing_word(const struct table_parser *parser, struct text_line line)
{
    struct cells cells = cells_of(&line, parser->layout->dialect);
    struct cell cell;
    return parser->found.widest.filled > 1 && !*(line.next + strspn(line.next, " \t\r\n")) &&
           !strpbrk(line.start, "0123456789") && cells_next(&cells, &cell) && cell.kind == CELL_TEXT &&
           !cells_next(&cells, &cell);
}

bool rows_read_first(struct table_parser *parser, struct rp_error *error)
{
    parser->row = parser->layout->first_row;
    if (!read_row(parser, &parser->row, error))
        return false;
    parser->first_value = parser->count ? parser->table.values[0] : NAN;
    return true;
}

bool rows_read_to(struct table_parser *parser, const char *end, struct rp_error *error)
{
    for (struct text_line next = parser->row; next.start < end; parser->row = next) {
        if (!line_advance_to_content(&next) || is_closing_word(parser, next))
            return true;
        if (!pass_gap(parser, parser->row, &next, error) || !read_row(parser, &next, error))
            return false;
    }
    return true;
}

bool rows_append(struct table_parser *parser, const double *values, uint64_t count, struct rp_error *error)
{
    if (!make_room(parser, parser->count + count, error))
        return false;
    memcpy(parser->table.values + parser->count, values, count * sizeof *values);
    parser->count += count;
    return true;
}
