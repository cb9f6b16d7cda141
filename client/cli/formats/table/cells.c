#include "client/cli/formats/table/cells.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "client/cli/formats/table/number.h"
#include "common/text.h"
#include "common/util.h"

#define BYTE_ORDER_MARK "\ufeff"
#define NO_BREAK_SPACE "\u00a0"
#define END_OF_FILE_MARK "\x1a" /* from DOS, and from instruments of its age */

/* The length of `prefix` if the text begins with it, or else 0. */
static size_t prefix_size(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) ? 0 : strlen(prefix);
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

/* Excel's #N/A is a value. */
static bool begins_comment(const char *at)
{
    double value;
    return (*at == '#' && !number_scan(at, '.', &value)) || *at == '%' || *at == '!' || prefix_size(at, "//");
}

bool line_advance(struct text_line *line)
{
    if (!*line->next || !strcmp(line->next, END_OF_FILE_MARK) || (line->last && line->number == line->last))
        return false;
    line->number++;
    line->start = line->next + prefix_size(line->next, BYTE_ORDER_MARK);
    line->end = line->start + strcspn(line->start, "\r\n");
    line->next = line->end + (prefix_size(line->end, "\r\n") ? 2 : *line->end != '\0');

    const char *mark = line->start + strspn(line->start, " \t");
    while (mark < line->end && (mark = memchr(mark + 1, '#', (size_t)(line->end - mark - 1))))
        if (is_blank(mark[-1]) && is_blank(mark[1]))
            line->end = mark - 1;
    return true;
}

static bool line_is_comment(const struct text_line *line)
{
    return begins_comment(line->start + strspn(line->start, " \t"));
}

bool line_is_empty_row(const struct text_line *line)
{
    if (line->end - line->start == 2 && prefix_size(line->start, "\"\""))
        return false; /* how pandas writes NaN in a table of one column */
    return line->start + strspn(line->start, " \t\f,;|\"") >= line->end;
}

bool line_advance_to_content(struct text_line *line)
{
    while (line_advance(line))
        if (!line_is_empty_row(line) && !line_is_comment(line))
            return true;
    return false;
}

/* 1+2i from MATLAB and R, and (1+2j) or 2j from Python. */
static bool read_complex(struct cell *cell, char decimal)
{
    const bool bracketed = *cell->start == '(' && cell->end[-1] == ')';
    const char *unit = cell->end - 1 - bracketed;
    if (*unit != 'i' && *unit != 'j')
        return false;
    const char *at = number_scan(cell->start + bracketed, decimal, &cell->real);
    if (at == unit) {
        cell->imaginary = cell->real;
        cell->real = 0;
        return true;
    }
    return at && (*at == '+' || *at == '-') && number_scan(at, decimal, &cell->imaginary) == unit;
}

static size_t count_digits(const char *text)
{
    return strspn(text, "0123456789");
}

/* Thousands set apart, as a spreadsheet shows them: 1,234.5 or 1.234,5 or 1 234 or 1'234. */
static bool read_grouped(struct cell *cell, char decimal)
{
    const char *const marks[] = {decimal == '.' ? "," : ".", "'", "\u2019", NO_BREAK_SPACE, "\u202f", " "};
    const size_t mark_count = RP_COUNT(marks) - (decimal == '.'); /* spaces go with decimal commas */
    const char *digits = cell->start + (*cell->start == '-' || *cell->start == '+');
    const char *at = digits + count_digits(digits);
    size_t mark = 0, groups = 0;
    while (mark < mark_count && !prefix_size(at, marks[mark]))
        mark++;
    char plain[64];
    if (mark == mark_count || at == digits || at - digits > 3 || *digits == '0' ||
        (size_t)(cell->end - cell->start) >= sizeof plain)
        return false;

    char *out = mempcpy(plain, cell->start, (size_t)(at - cell->start));
    const size_t step = strlen(marks[mark]) + 3;
    for (; (size_t)(cell->end - at) >= step && prefix_size(at, marks[mark]); at += step, groups++) {
        if (count_digits(at + step - 3) != 3)
            return false;
        out = mempcpy(out, at + step - 3, 3);
    }
    if (groups == 0 || (at < cell->end && *at != decimal))
        return false;
    out = mempcpy(out, at, (size_t)(cell->end - at));
    *out = '\0';
    const bool doubtful = at == cell->end && ((mark == 0 && groups == 1) || *marks[mark] == ' ');
    cell->grouping = doubtful ? GROUPING_DOUBTFUL : GROUPING_SURE;
    return number_scan(plain, decimal, &cell->real) == out;
}

bool cell_read(struct cell *cell, char decimal)
{
    cell->grouping = GROUPING_NONE;
    cell->imaginary = 0;
    if (cell->start == cell->end) {
        cell->kind = CELL_EMPTY;
        cell->real = NAN;
    } else if (number_scan(cell->start, decimal, &cell->real) == cell->end || read_grouped(cell, decimal)) {
        cell->kind = CELL_REAL;
    } else {
        cell->kind = read_complex(cell, decimal) ? CELL_COMPLEX : CELL_TEXT;
    }
    return cell_is_number(cell);
}

static const char *skip_padding(const struct cells *cells, const char *at)
{
    while (at < cells->end && (*at == ' ' || (*at == '\t' && cells->dialect.separator != '\t')))
        at++;
    return at;
}

static bool ends_cell(const struct cells *cells, const char *at)
{
    return at == cells->end || *at == cells->dialect.separator ||
           (*at == '\t' && cells->dialect.separator == ' ');
}

static void trim(struct cell *cell)
{
    while (cell->start < cell->end && (is_blank(*cell->start) || prefix_size(cell->start, NO_BREAK_SPACE)))
        cell->start += is_blank(*cell->start) ? 1 : 2;
    while (cell->start < cell->end &&
           (is_blank(cell->end[-1]) ||
            (cell->end - cell->start > 1 && prefix_size(cell->end - 2, NO_BREAK_SPACE))))
        cell->end -= is_blank(cell->end[-1]) ? 1 : 2;
}

/* Finds the bounds of a cell, and returns where its separator is. */
static const char *cut_cell(const struct cells *cells, struct cell *cell)
{
    const char *at = cell->start, *closing = NULL;
    if (at < cells->end && *at == '"') {
        /* A quote within quotes is doubled. */
        for (at++; at < cells->end && (*at != '"' || at[1] == '"');)
            at += *at == '"' ? 2 : 1;
        closing = at < cells->end ? at : NULL;
    }
    while (!ends_cell(cells, at))
        at++;
    cell->end = at;
    trim(cell);
    if (closing && closing + 1 == cell->end) {
        *cell = (struct cell){cell->start + 1, closing, .quoted = true};
        trim(cell);
    }
    return at;
}

static void skip_cells(struct cells *cells, uint64_t count)
{
    for (; count > 0 && cells->at; count--) {
        const char *end = cut_cell(cells, &(struct cell){.start = skip_padding(cells, cells->at)});
        cells->at = end < cells->end ? end + 1 : NULL;
    }
}

/* Most cells are a real number alone, which shows its own end. Returns where its separator is, or NULL. */
static const char *read_bare_number(const struct cells *cells, struct cell *cell)
{
    const char separator = cells->dialect.separator;
    const char decimal = (char)(cells->dialect.decimal ? cells->dialect.decimal : '.');
    const char *end = decimal == separator ? NULL : number_scan(cell->start, decimal, &cell->real);
    if (!end || end > cells->end || !ends_cell(cells, end))
        return NULL;
    cell->end = end;
    cell->kind = CELL_REAL;
    return end;
}

/* Returns where its separator is. */
static const char *read_any_cell(const struct cells *cells, struct cell *cell)
{
    const struct dialect dialect = cells->dialect;
    const char *end = cut_cell(cells, cell);
    if (dialect.decimal)
        cell_read(cell, dialect.decimal);
    else if (!cell_read(cell, '.'))
        cell_read(cell, ',');
    if (dialect.separator == ',' && !cell->quoted && cell->grouping != GROUPING_NONE)
        cell->kind = CELL_TEXT; /* 400 123,5 is not 400123 and 5 */
    return end;
}

bool cells_next(struct cells *cells, struct cell *cell)
{
    if (cells->gap && cells->gap->width && cells->given++ == cells->gap->after)
        skip_cells(cells, cells->gap++->width);
    if (!cells->at)
        return false;
    *cell = (struct cell){.start = skip_padding(cells, cells->at)};
    if (cells->dialect.separator == ' ' && cell->start == cells->end) {
        cells->at = NULL;
        return false;
    }

    const char *end = read_bare_number(cells, cell);
    if (!end)
        end = read_any_cell(cells, cell);
    cells->at = end < cells->end ? end + 1 : NULL;
    return true;
}

static struct cells cells_after(struct cells cells, uint64_t count)
{
    for (struct cell cell; count > 0 && cells_next(&cells, &cell);)
        count--;
    return cells;
}

struct cells cells_of(const struct text_line *line, struct dialect dialect)
{
    struct cells cells = {line->start, line->end, dialect, line->columns.gaps};
    skip_cells(&cells, line->columns.skipped);
    const char *rest = line->columns.kept ? cells_after(cells, line->columns.kept).at : NULL;
    if (rest)
        cells.end = rest - 1;
    return cells;
}

uint64_t column_number(struct column_range range, uint64_t count)
{
    uint64_t number = range.skipped + count;
    for (const struct column_gap *gap = range.gaps; gap && gap->width && gap->after < count; gap++)
        number += gap->width;
    return number;
}

bool line_is_one_number(const struct text_line *line)
{
    struct cells cells = cells_of(line, (struct dialect){'\n'});
    struct cell cell;
    return cells_next(&cells, &cell) && cell_is_number(&cell);
}

struct excerpt excerpt_of(const char *start, const char *end)
{
    enum { MOST_BYTES = 28 };
    const size_t size = (size_t)(end - start);
    char bytes[MOST_BYTES + sizeof "..."];
    snprintf(bytes, sizeof bytes, "%.*s%s", (int)rp_min(size, MOST_BYTES), start,
             size > MOST_BYTES ? "..." : "");
    struct excerpt out;
    rp_escape(out.text, sizeof out.text, bytes);
    return out;
}

bool fail_at_text(const struct text_line *line, char separator, struct rp_error *error)
{
    struct cells cells = cells_of(line, (struct dialect){separator});
    struct cell cell = {line->start, line->end};
    uint64_t column = 1;
    while (cells_next(&cells, &cell) && cell.kind != CELL_TEXT)
        column++;
    return rp_fail(error, RP_INVALID, "line %" PRIu64 ", column %" PRIu64 ": \"%s\" is not a number",
                   line->number, column_number(line->columns, column), excerpt_of(cell.start, cell.end).text);
}
