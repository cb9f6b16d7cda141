#include "client/cli/formats/table/cell_counts.h"

#include <ctype.h>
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

/* Coordinates rise or fall. Before them is the corner, which is empty or a name, above the rows' labels. */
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
