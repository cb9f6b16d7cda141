#include "client/cli/formats/table/cell_counts.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "common/util.h"

/* The bytes of the full-width, Arabic, Persian or Devanagari digit or decimal mark at `at`, or else 0. */
static size_t other_digit_size(const char *at)
{
    static const char *const ranges[][2] = {
        {"\uff0b", "\uff19"}, {"\u0660", "\u066c"}, {"\u06f0", "\u06f9"}, {"\u0966", "\u096f"}};
    for (size_t i = 0; i < RP_COUNT(ranges); i++) {
        const size_t size = strlen(ranges[i][0]);
        if (strncmp(at, ranges[i][0], size) >= 0 && strncmp(at, ranges[i][1], size) <= 0)
            return size;
    }
    return 0;
}

bool looks_like_number(const struct cell *cell)
{
    const char *start = cell->start + strspn(cell->start, "+-");
    const size_t size = other_digit_size(start);
    if (size && start + size <= cell->end && other_digit_size(cell->end - size))
        return true;
    size_t digits = 0, letters = 0, marks = 0;
    for (const char *at = cell->start; at < cell->end; at++) {
        if (*at == '=' && letters)
            return false;
        digits += isdigit((unsigned char)*at) != 0;
        letters += isalpha((unsigned char)*at) && !(digits && tolower((unsigned char)*at) == 'e');
        marks += *at == '.' || *at == ',';
    }
    if (strchr("0123456789+-.", *cell->start))
        return digits > 0 && digits >= letters;
    return digits > 0 && letters <= 1 && (marks > 0 || digits >= 3);
}

struct cell_counts count_cells(const struct text_line *line, char separator)
{
    struct cell_counts counts = {0};
    struct cells cells = cells_of(line, (struct dialect){separator});
    for (struct cell cell; cells_next(&cells, &cell); counts.cells++) {
        if (cell.kind == CELL_EMPTY)
            continue;
        if (counts.filled_end == 0) {
            counts.first = cell;
            counts.first_filled = counts.cells;
            counts.begins_with_word = cell.kind == CELL_TEXT && !looks_like_number(&cell);
        }
        counts.filled_end = counts.cells + 1;
        if (cell_is_number(&cell))
            counts.numbers++;
        else if (looks_like_number(&cell))
            counts.damaged++;
        else
            counts.words++;
    }
    return counts;
}

static size_t count_points(const struct text_line *line)
{
    size_t count = 0;
    for (const char *at = line->start; at < line->end; at++)
        count += *at == '.';
    return count;
}

/* Fortran fills a field with stars where its number does not fit. */
bool has_touching_numbers(const struct text_line *line, const struct text_line *row)
{
    const size_t size = (size_t)(line->end - line->start), row_size = (size_t)(row->end - row->start);
    if (strspn(line->start, " 0123456789.+-eEdD*") < size || strcspn(line->start, "0123456789") >= size)
        return false;
    const char *point = memchr(line->start, '.', size);
    if (!point) /* the padding tells whole numbers from a date */
        return size == row_size && *line->start == ' ';
    bool aligned = true;
    for (size_t at = 0; at < size; at++)
        aligned &=
            line->start[at] == '*' || (line->start[at] == '.') == (at < row_size && row->start[at] == '.');
    return aligned ||
           (count_points(line) == count_points(row) && memchr(point, '-', (size_t)(line->end - point)));
}

bool is_mistyped_beside_settings(const struct text_line *line, const struct cell_counts *row, char separator)
{
    struct cells cells = cells_of(line, (struct dialect){separator});
    struct cell cell;
    bool has_settings = false;
    for (uint64_t column = 0; column < row->first_filled && cells_next(&cells, &cell); column++)
        has_settings |= cell.kind != CELL_EMPTY;
    uint64_t numbers = 0, damaged = 0;
    while (has_settings && cells_next(&cells, &cell)) {
        numbers += cell_is_number(&cell);
        damaged += cell.kind == CELL_TEXT && looks_like_number(&cell);
    }
    return damaged == 1 && numbers + damaged >= row->numbers;
}

/* The numbers after a line's first cell. */
struct trend {
    uint64_t count;
    double least, greatest;
    bool is_ordered, is_even;
};

static struct trend trend_of(const struct text_line *line, char separator)
{
    struct trend trend = {.least = INFINITY, .greatest = -INFINITY, .is_ordered = true, .is_even = true};
    struct cells cells = cells_of(line, (struct dialect){separator});
    struct cell cell;
    cells_next(&cells, &cell);
    for (double last = 0, first_step = 0; cells_next(&cells, &cell) && cell_is_number(&cell);
         last = cell.real) {
        const double step = cell.real - last;
        if (trend.count == 1)
            first_step = step;
        if (trend.count++ > 0) {
            trend.is_ordered &= step * first_step > 0;
            trend.is_even &= fabs(step - first_step) <= 1e-6 * fabs(first_step);
        }
        trend.least = fmin(trend.least, cell.real);
        trend.greatest = fmax(trend.greatest, cell.real);
    }
    return trend;
}

/* MATLAB's [0 wl; t data] has a number in the corner, so only the rows below can show that its first line is
 * not a row. A few numbers are often in order by chance. They must lie far from the rows' numbers, or be
 * evenly spaced above several rows. */
static bool is_ordered_unlike_rows(struct text_line line, char separator)
{
    enum { ROWS_COMPARED = 16, TOO_MANY_FOR_CHANCE = 8 };
    const struct trend first = trend_of(&line, separator);
    if (first.count < 3 || !first.is_ordered)
        return false;
    unsigned rows = 0, ordered = 0;
    bool lies_apart = true;
    for (; rows < ROWS_COMPARED && line_advance_to_content(&line); rows++) {
        const struct trend row = trend_of(&line, separator);
        ordered += row.is_ordered;
        const double gap = fmax(first.least - row.greatest, row.least - first.greatest);
        lies_apart &= gap > row.greatest - row.least;
    }
    return lies_apart ? 2 * ordered <= rows
                      : !ordered && (first.count + (first.is_even ? rows : 0) >= TOO_MANY_FOR_CHANCE);
}

/* Coordinates rise or fall. Before them is the corner, which is empty, a name, 0 or NaN, above the rows'
 * labels. */
enum axis_line judge_axis_line(struct text_line line, char separator)
{
    line.columns = (struct column_range){0};
    struct text_line below = line;
    if (!line_advance_to_content(&below))
        return AXIS_LINE_NO;

    const struct dialect dialect = {separator};
    struct cells cells = cells_of(&line, dialect), labels = cells_of(&below, dialect);
    struct cell cell = {0}, corner = {0}, label = {0};
    uint64_t column = 0;
    for (; cells_next(&cells, &cell) && !cell_is_number(&cell) && cells_next(&labels, &label); column++)
        corner = cell;
    if (column == 0 && (cell.real == 0 || isnan(cell.real)) && is_ordered_unlike_rows(line, separator))
        return AXIS_LINE_POSSIBLE;
    if (label.kind == CELL_EMPTY || (corner.kind == CELL_TEXT && looks_like_number(&corner)))
        return AXIS_LINE_NO;
    const struct cell_counts counts = count_cells(&line, separator);
    if (!counts.numbers || column + counts.numbers != counts.filled_end)
        return AXIS_LINE_NO;

    bool rises = true, falls = true;
    const double first = cell.real;
    for (double last = first; cells_next(&cells, &cell) && cell.kind != CELL_EMPTY; last = cell.real) {
        rises &= cell.real > last;
        falls &= cell.real < last;
    }
    const bool is_ordered = (rises || falls) && (counts.numbers > 2 || first == 0);
    if (corner.kind == CELL_TEXT && label.kind == CELL_TEXT) /* "sample,500,501,502" is much like "a,1,2,3" */
        return is_ordered && counts.begins_with_word && counts.numbers > 2 ? AXIS_LINE_POSSIBLE
                                                                           : AXIS_LINE_NO;
    return is_ordered ? AXIS_LINE_LIKELY : AXIS_LINE_POSSIBLE;
}
