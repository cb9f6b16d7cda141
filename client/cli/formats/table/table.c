#include "client/cli/formats/table/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/table/layout.h"
#include "common/text.h"
#include "common/util.h"

/* The width of a row, with and without the empty cells at its end. */
struct width {
    uint64_t cells, filled, line;
};

struct table_parser {
    const struct table_options *options;
    struct table_layout layout;
    struct table *table;        /* until it is trimmed, its columns are the cells of the first row */
    uint64_t count, room, most; /* of doubles */
    struct width widest;        /* the first row that is filled furthest */
    struct width odd;           /* the first with other separators at its end than the first row has */
    uint64_t first_filled;      /* the first column with anything in it */
    struct cell doubtful;       /* the first like 1,234 that was taken to have thousands */
    uint64_t doubtful_line;
    bool groups_thousands;
    uint64_t least_gap, most_gap; /* of empty rows between one row and the next */
    uint64_t first_empty_line, first_line_of_empty_cells;
    uint64_t first_restart; /* the first row after which come empty rows, and the table's first value again */
};

static unsigned parts_of(const struct table *table)
{
    return table->is_complex ? 2 : 1;
}

static bool make_room(struct table_parser *parser, uint64_t count, struct rp_error *error)
{
    if (count <= parser->room)
        return true;
    if (count > parser->most)
        return rp_fail(error, RP_LIMIT, "its numbers need more than the limit of %" PRIu64 " bytes",
                       parser->most * sizeof(double));
    parser->room = rp_min(2 * count + 1024, parser->most);
    double *values = reallocarray(parser->table->values, parser->room, sizeof *values);
    if (!values)
        return rp_out_of_memory(error);
    parser->table->values = values;
    return true;
}

static bool make_complex(struct table_parser *parser, struct rp_error *error)
{
    if (!make_room(parser, 2 * parser->count, error))
        return false;
    double *values = parser->table->values;
    for (uint64_t each = parser->count; each-- > 0;) {
        values[2 * each] = values[each];
        values[2 * each + 1] = 0;
    }
    parser->count *= 2;
    parser->table->is_complex = true;
    return true;
}

static inline bool append(struct table_parser *parser, const struct cell *cell, struct rp_error *error)
{
    struct table *table = parser->table;
    if (cell->kind == CELL_COMPLEX && !table->is_complex && !make_complex(parser, error))
        return false;
    if (!make_room(parser, parser->count + parts_of(table), error))
        return false;
    table->values[parser->count++] = cell->real;
    if (table->is_complex)
        table->values[parser->count++] = cell->imaginary;
    return true;
}

static bool fail_text(const struct table_parser *parser, const struct text_line *line, uint64_t column,
                      struct cell cell, struct rp_error *error)
{
    const char decimal = parser->layout.dialect.decimal;
    rp_error_set(error, RP_INVALID, "line %" PRIu64 ", column %" PRIu64 ": \"%s\" is not a number",
                 line->number, column_number(line->columns, column + 1),
                 excerpt_of(cell.start, cell.end).text);
    if (cell_read(&cell, decimal == '.' ? ',' : '.'))
        rp_append(error->message, sizeof error->message, " in a table with decimal %s",
                  decimal == '.' ? "points" : "commas");
    return fail_with_hint(&parser->layout.scope, line->number, error);
}

static bool fail_ragged(const struct table_parser *parser, struct width row, struct width other,
                        struct rp_error *error)
{
    const struct column_range columns = parser->options->columns;
    rp_error_set(error, RP_INVALID,
                 "the table is ragged: line %" PRIu64 " ends at column %" PRIu64 ", but line %" PRIu64
                 " at column %" PRIu64,
                 row.line, column_number(columns, row.filled), other.line,
                 column_number(columns, other.filled));
    return fail_with_hint(&parser->layout.scope, row.line, error);
}

/* Rows may differ in the separators at their ends, but then none of those stands for an empty cell. */
static bool check_width(struct table_parser *parser, struct width row, struct rp_error *error)
{
    const bool is_odd = row.cells != parser->table->columns;
    if (is_odd && row.filled != parser->widest.filled)
        return fail_ragged(parser, row, parser->widest, error);
    if (is_odd && !parser->odd.line)
        parser->odd = row;
    if (row.filled > parser->widest.filled || !parser->widest.line)
        parser->widest = row;
    return !parser->odd.line || parser->odd.filled == parser->widest.filled ||
           fail_ragged(parser, parser->odd, parser->widest, error);
}

static void note_grouping(struct table_parser *parser, const struct text_line *line, const struct cell *cell)
{
    parser->groups_thousands |= cell->grouping == GROUPING_SURE;
    if (cell->grouping == GROUPING_DOUBTFUL && !parser->doubtful_line) {
        parser->doubtful = *cell;
        parser->doubtful_line = line->number;
    }
}

/* Cells that the row lacks are NaN. */
static bool end_row(struct table_parser *parser, uint64_t cells, struct rp_error *error)
{
    for (uint64_t column = cells; column < parser->table->columns; column++)
        if (!append(parser, &(struct cell){.real = NAN}, error))
            return false;
    parser->table->rows++;
    return true;
}

static bool read_row(struct table_parser *parser, const struct text_line *line, struct rp_error *error)
{
    struct table *table = parser->table;
    struct cells cells = cells_of(line, parser->layout.dialect);
    struct width row = {.line = line->number};
    for (struct cell cell; cells_next(&cells, &cell); row.cells++) {
        if (cell.kind == CELL_TEXT)
            return fail_text(parser, line, row.cells, cell, error);
        if (cell.grouping != GROUPING_NONE)
            note_grouping(parser, line, &cell);
        if (cell.kind != CELL_EMPTY || cell.quoted) {
            parser->first_filled = rp_min(parser->first_filled, row.cells);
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
    struct cells cells = cells_of(line, parser->layout.dialect);
    struct cell cell;
    return cells_next(&cells, &cell) && cell.real == parser->table->values[0];
}

/* Deals with the comments and empty rows between the row on `line` and the `next`. */
static bool pass_gap(struct table_parser *parser, struct text_line line, const struct text_line *next,
                     struct rp_error *error)
{
    const char separator = parser->layout.dialect.separator;
    const uint64_t row_line = line.number;
    uint64_t gap = 0;
    while (line.number + 1 < next->number && line_advance(&line)) {
        if (!line_is_empty_row(&line)) {
            if (!parser->table->block_end_line)
                parser->table->block_end_line = row_line;
            continue;
        }
        gap++;
        if (!parser->first_empty_line)
            parser->first_empty_line = line.number;
        if (!parser->first_line_of_empty_cells && separator != ' ' &&
            memchr(line.start, separator, (size_t)(line.end - line.start)))
            parser->first_line_of_empty_cells = line.number;
        if (parser->options->empty_rows == EMPTY_ROWS_NAN && !end_row(parser, 0, error))
            return false;
    }
    if (gap > 0 && !parser->first_restart && begins_like_first_row(parser, next))
        parser->first_restart = row_line;
    parser->least_gap = rp_min(parser->least_gap, gap);
    parser->most_gap = rp_max(parser->most_gap, gap);
    return true;
}

/* In one column an empty row is also how an empty cell looks, and to leave that out would shift every later
 * sample. The same gap after every row is only double spacing. */
static bool check_gaps(const struct table_parser *parser, struct rp_error *error)
{
    struct table *table = parser->table;
    if (parser->options->empty_rows != EMPTY_ROWS_UNSAID)
        return true;
    table->empty_cells_line = parser->first_line_of_empty_cells;
    if (!table->block_end_line && parser->least_gap != parser->most_gap)
        table->block_end_line = parser->first_restart;
    const bool evenly_spaced =
        parser->most_gap == 0 || (parser->least_gap == parser->most_gap && table->rows > 2);
    return table->columns > 1 || evenly_spaced ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64 " is empty; give --empty-rows nan if it is a missing value, or "
                   "--empty-rows skip to leave it out",
                   parser->first_empty_line);
}

/* Some instruments close a table with a word such as END. */
static bool is_closing_word(const struct table_parser *parser, struct text_line line)
{
    struct cells cells = cells_of(&line, parser->layout.dialect);
    struct cell cell;
    return parser->widest.filled > 1 && !*(line.next + strspn(line.next, " \t\r\n")) &&
           !strpbrk(line.start, "0123456789") && cells_next(&cells, &cell) && cell.kind == CELL_TEXT &&
           !cells_next(&cells, &cell);
}

/* pandas and R number the rows, from 0 and from 1, in a first column with no name. */
static bool has_row_numbers(const struct table_parser *parser)
{
    const struct table *table = parser->table;
    const double *values = table->values;
    if (parser->layout.first_named != 1 || (values[0] != 0 && values[0] != 1))
        return false;
    for (uint64_t row = 0, count = 0; row < table->rows; row++) {
        const double number = values[row * table->columns * parts_of(table)];
        const bool was_empty = isnan(number) && parser->options->empty_rows == EMPTY_ROWS_NAN;
        if (!was_empty && number != values[0] + (double)count++)
            return false;
    }
    return true;
}

/* Drops the columns at either side that have neither a name nor a value. */
static bool trim(struct table_parser *parser, struct rp_error *error)
{
    struct table *table = parser->table;
    const struct table_layout *layout = &parser->layout;
    uint64_t first = parser->first_filled, end = parser->widest.filled;
    if (layout->named_end) {
        first = has_row_numbers(parser) ? 1 : rp_min(first, layout->first_named);
        end = rp_max(end, layout->named_end);
    }
    if (first >= end)
        return rp_fail(error, RP_INVALID, "it is text with no row of numbers");
    const uint64_t parts = parts_of(table), kept = end - first;
    for (uint64_t row = 0; kept < table->columns && row < table->rows; row++)
        memmove(table->values + row * kept * parts, table->values + (row * table->columns + first) * parts,
                kept * parts * sizeof *table->values);
    table->columns = kept;
    return true;
}

static bool read_rows(struct table_parser *parser, struct rp_error *error)
{
    struct text_line line = parser->layout.first_row, last = line;
    do {
        if ((parser->table->rows && !pass_gap(parser, last, &line, error)) || !read_row(parser, &line, error))
            return false;
        last = line;
    } while (line_advance_to_content(&line) && !is_closing_word(parser, line));

    const struct cell *cell = &parser->doubtful;
    return !parser->doubtful_line || parser->groups_thousands || parser->options->decimal ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64
                   ": \"%s\" is ambiguous; if that is how thousands are set apart, give --decimal %c",
                   parser->doubtful_line, excerpt_of(cell->start, cell->end).text,
                   parser->layout.dialect.decimal);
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
    *table = (struct table){0};
    struct table_parser parser = {.options = options,
                                  .table = table,
                                  .least_gap = UINT64_MAX,
                                  .most = limit / sizeof(double),
                                  .first_filled = UINT64_MAX};
    if (check_last_line(text, options->last_line, error) &&
        table_detect_layout(text, options, &parser.layout, error) && read_rows(&parser, error) &&
        trim(&parser, error) && check_gaps(&parser, error)) {
        table->axis_line = parser.layout.may_begin_with_axis ? parser.layout.first_row.number : 0;
        table->has_gaps = table->block_end_line || (table->rows > 1 && parser.least_gap != parser.most_gap);
        return true;
    }
    free(table->values);
    *table = (struct table){0};
    return false;
}
