#include "client/cli/formats/table/layout.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/cli/formats/table/cell_counts.h"
#include "client/cli/formats/table/hints.h"
#include "common/util.h"

enum { SAMPLED_ROWS = 32, SAMPLED_CELLS = 256, COMPARED_ROWS = 1024 };

/* Of the line's first cells only, since a row may be as long as the file. */
static struct cell_counts count_first_cells(struct text_line line, char separator)
{
    if (!line.columns.kept || line.columns.kept > SAMPLED_CELLS)
        line.columns.kept = SAMPLED_CELLS;
    return count_cells(&line, separator);
}

static bool is_row(const struct text_line *line, const char *separators)
{
    for (; *separators; separators++) {
        const struct cell_counts counts = count_first_cells(*line, *separators);
        if (has_no_text(&counts) && (counts.numbers || is_every_column(line->columns)))
            return true;
    }
    return false;
}

/* The separator that splits most of the first rows into numbers. A single column gets the comma. */
static char choose_separator(struct text_line line, const char *separators)
{
    char best = separators[1] ? ',' : separators[0];
    for (unsigned most = 0; *separators; separators++) {
        struct text_line row = line;
        unsigned score = 0, rows = 0;
        do {
            const struct cell_counts counts = count_first_cells(row, *separators);
            if (has_no_text(&counts) && counts.cells > 1)
                score += counts.numbers > 1 ? 2 : 1;
        } while (++rows < SAMPLED_ROWS && line_advance_to_content(&row));
        if (score > most) {
            most = score;
            best = *separators;
        }
    }
    return best;
}

static bool have_same_cells(const struct text_line *line, char separator, char other)
{
    struct cells cells = cells_of(line, (struct dialect){separator});
    struct cells others = cells_of(line, (struct dialect){other});
    struct cell cell, twin;
    while (cells_next(&cells, &cell))
        if (!cells_next(&others, &twin) || cell.start != twin.start || cell.end != twin.end)
            return false;
    return !cells_next(&others, &twin);
}

/* Columns that are left out may hold any mark, so the best fit could be the wrong one. This is the separator
 * that finds every row that any other does, with the same cells, or else 0. */
static char only_separator(struct text_line line)
{
    char fitting[] = TABLE_SEPARATORS;
    for (unsigned rows = 0; *fitting && rows < COMPARED_ROWS && line_advance_to_content(&line);) {
        bool is_found = false;
        for (const char *other = TABLE_SEPARATORS; *other; other++) {
            if (!is_row(&line, (char[2]){*other}))
                continue;
            is_found = true;
            char *kept = fitting;
            for (const char *each = fitting; *each; each++)
                if (have_same_cells(&line, *each, *other))
                    *kept++ = *each;
            *kept = '\0';
        }
        rows += is_found;
    }
    return *fitting;
}

/* In a table of one column, "about 1.25" between the header and the numbers. */
static bool may_be_noted_value(const struct text_line above[2], const struct cell_counts *row)
{
    if (row->cells > 1 || !above[1].start || !is_every_column(above->columns))
        return false;
    const struct cell_counts words = count_cells(above, ' ');
    return words.cells == 2 && words.numbers == 1 && !strchr(":=", words.first.end[-1]) &&
           memchr(above->start, '.', (size_t)(above->end - above->start));
}

/* An oscilloscope writes its settings beside the first rows, in columns that are empty further down. */
static bool is_row_beside_settings(const struct cell_counts *above, const struct cell_counts *row)
{
    return above->first_filled < row->first_filled && above->numbers >= row->numbers;
}

/* With a mistyped number, the last of those looks like a header, but the line before it is a row too. */
static bool may_be_damaged_beside_settings(const struct text_line above[2], const struct cell_counts *row,
                                           char separator)
{
    if (!above[1].start || !is_mistyped_beside_settings(above, row, separator))
        return false;
    const struct cell_counts earlier = count_cells(&above[1], separator);
    return earlier.filled_end == row->filled_end && is_row_beside_settings(&earlier, row);
}

/* Whether the line just above the numbers may be the first of them, with a mistake in it. Any title splits at
 * spaces, so with that separator a number or two is weaker evidence. */
static bool may_be_row(const struct cell_counts *above, const struct cell_counts *row, char separator)
{
    if (is_row_beside_settings(above, row))
        return true;
    if (above->begins_with_word && (above->first.end[-1] == ':' || above->first.end[-1] == '='))
        return false;
    const bool as_wide = above->filled_end >= row->filled_end && above->filled_end <= row->cells;
    if (!as_wide)
        return !above->begins_with_word && above->numbers > 0 &&
               (separator != ' ' || above->numbers >= row->numbers ||
                above->numbers + above->damaged > above->words);
    return above->words == 0 || above->numbers >= (separator == ' ' ? above->words : 1);
}

static bool is_whole(const struct cell *cell)
{
    return cell->start + strspn(cell->start, "-0123456789") >= cell->end;
}

/* pandas heads columns that have no names with 0,1,2, and writes a point in every real number below. */
static bool may_be_column_numbers(const struct text_line *line, char separator)
{
    struct text_line below = *line;
    if (!line_advance_to_content(&below))
        return false;
    const struct dialect dialect = {separator};
    struct cells names = cells_of(line, dialect), values = cells_of(&below, dialect);
    struct cell name, value;
    uint64_t reals = 0;
    for (uint64_t count = 0; cells_next(&names, &name) && cells_next(&values, &value); count++) {
        if (name.real != (double)count || !is_whole(&name) || (value.kind != CELL_EMPTY && is_whole(&value)))
            return false;
        reals += value.kind != CELL_EMPTY;
    }
    return reals > 0;
}

/* Notes which columns the line names, if it is as wide as a header must be. Names may lie above units. */
static void note_header(struct table_layout *layout, const struct cell_counts *header,
                        const struct cell_counts *row)
{
    if (header->filled_end >= row->filled_end && header->filled_end <= row->cells) {
        if (!layout->named_end || header->first_filled < layout->first_named)
            layout->first_named = header->first_filled;
        layout->named_end = rp_max(layout->named_end, header->filled_end);
    } else if (!layout->named_end && header->cells + 1 == row->cells && header->first.quoted &&
               row->first.quoted) {
        layout->first_named = 1; /* R's write.table leaves no cell above the rows' names */
        layout->named_end = row->cells;
    }
}

/* Under "x,y", the row 1,5,2,25 is likelier to be two numbers than four. */
static bool may_be_cut_at_decimals(const struct text_line *line, const struct cell_counts *header,
                                   const struct cell_counts *row)
{
    return header->words > 1 && header->words == header->cells && row->numbers == 2 * header->cells &&
           line->start + strspn(line->start, "0123456789,-") >= line->end;
}

/* `above` is the two lines before the first row, the nearer first. */
static bool check_header(struct table_layout *layout, const struct text_line above[2], struct rp_error *error)
{
    const struct text_line *first = &layout->first_row;
    const char separator = layout->dialect.separator;
    const struct cell_counts header = count_cells(above, separator), row = count_cells(first, separator);
    /* After a single label, as in "Range,10V", that is likelier to be a setting's own value. */
    const bool may_be_damaged = may_be_damaged_beside_settings(above, &row, separator);
    layout->doubtful_header_line = may_be_damaged ? above->number : 0;
    if (header.filled_end &&
        (may_be_row(&header, &row, separator) || may_be_noted_value(above, &row) ||
         has_touching_numbers(above, first) || (may_be_damaged && row.first_filled > 1))) {
        fail_at_text(above, separator, error);
        return fail_with_hint(&layout->scope, above->number, error);
    }
    note_header(layout, &header, &row);
    if (layout->named_end && above[1].start) {
        const struct cell_counts names = count_cells(&above[1], separator);
        note_header(layout, &names, &row);
    }
    return !may_be_cut_at_decimals(first, &header, &row) ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64 " has twice the cells of the header, as if commas were decimal marks too; "
                   "save it with semicolons, or if that is no header, give --skip-lines %" PRIu64,
                   first->number, above->number);
}

/* A first row that may hold the columns' coordinates is refused, or only noted where that is less likely. */
static bool check_first_row(struct table_layout *layout, bool has_title, bool is_chosen,
                            struct rp_error *error)
{
    const struct text_line *first = &layout->first_row;
    const enum axis_line axis = judge_axis_line(*first, layout->dialect.separator);
    if (is_chosen || layout->named_end) {
        layout->may_begin_with_axis = axis == AXIS_LINE_LIKELY;
        return true;
    }
    layout->may_begin_with_axis = axis != AXIS_LINE_NO;
    return (axis != AXIS_LINE_LIKELY &&
            (has_title || !may_be_column_numbers(first, layout->dialect.separator))) ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64 ": \"%s\" may be a row, or the columns' coordinates or numbers; "
                   "give --skip-lines %" PRIu64 " to leave it out, or --skip-lines %" PRIu64 " to keep it",
                   first->number, excerpt_of(first->start, first->end).text, first->number,
                   first->number - 1);
}

/* Lines such as 1,5 are two columns if a header says "x,y", but not if it says "Height, mm". */
static bool check_commas_separate(const struct table_layout *layout, const struct text_line *heading,
                                  struct rp_error *error)
{
    if (heading->start && count_cells(heading, ',').cells == 2 &&
        !memmem(heading->start, (size_t)(heading->end - heading->start), ", ", 2))
        return true;
    struct text_line line = layout->first_row, doubtful = {0};
    do {
        const uint64_t cells = count_first_cells(line, ',').cells;
        if (cells > 2 || !line_is_one_number(&line))
            return true;
        if (cells == 2 && !doubtful.start)
            doubtful = line;
    } while (line_advance_to_content(&line));
    return !doubtful.start ||
           rp_fail(
               error, RP_INVALID,
               "line %" PRIu64 ": \"%s\" is ambiguous; give --separator , if it is two numbers, "
               "--decimal , if it has a decimal comma, or --separator tab --decimal . if it has thousands",
               doubtful.number, excerpt_of(doubtful.start, doubtful.end).text);
}

/* The first cell that only one mark can read decides. Where all are like 1,234 or 1.234, convention does, if
 * it can: semicolons go with decimal commas, and other separators with points. */
static bool find_decimal(struct table_layout *layout, struct rp_error *error)
{
    struct text_line line = layout->first_row;
    const char separator = layout->dialect.separator, usual = separator == ';' ? ',' : '.';
    layout->dialect.decimal = usual;
    if (!strchr(line.start, separator == ';' ? '.' : separator == ',' ? '"' : ','))
        return true;

    struct cell doubtful = {0};
    uint64_t doubtful_line = 0;
    do {
        struct cells cells = cells_of(&line, (struct dialect){separator});
        for (struct cell cell; cells_next(&cells, &cell);) {
            const bool by_point = cell_read(&cell, '.'), by_comma = cell_read(&cell, ',');
            if (by_point != by_comma) {
                layout->dialect.decimal = by_point ? '.' : ',';
                return true;
            }
            if (!doubtful.start && cell_read(&cell, usual) && cell.grouping == GROUPING_DOUBTFUL) {
                doubtful = cell;
                doubtful_line = line.number;
            }
        }
    } while (line_advance_to_content(&line));
    return !doubtful.start ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64
                   ": \"%s\" is ambiguous, since its mark may set apart decimals or thousands; "
                   "give --decimal . or --decimal ,",
                   doubtful_line, excerpt_of(doubtful.start, doubtful.end).text);
}

/* Excel's way to name the separator is a first line such as sep=; */
static char declared_separator(const char *text)
{
    struct text_line line = {.next = text};
    if (!line_advance(&line))
        return 0;
    const char *at = line.start + (*line.start == '"');
    return strncasecmp(at, "sep=", 4) == 0 && strchr(TABLE_SEPARATORS, at[4]) ? at[4] : '\0';
}

/* The line that is not blank and comes last before `end`, be it a comment. */
static struct text_line find_heading(struct text_line line, const struct text_line *end)
{
    struct text_line heading = {0};
    while (line_advance(&line) && line.number < end->number)
        if (line.start + strspn(line.start, " \t,") < line.end)
            heading = line;
    return heading;
}

struct scope table_scope(const char *text, const struct table_options *options)
{
    const char declared = options->lines_before ? '\0' : declared_separator(text);
    struct text_line top = {.next = text,
                            .number = options->lines_before,
                            .last = options->last_line,
                            .columns = options->columns};
    while ((top.number < options->skip_lines || (declared && top.number == 0)) && line_advance(&top))
        continue;
    const char given = (char)(options->separator ? options->separator : declared);
    return (struct scope){top, (char)(given || is_every_column(top.columns) ? given : only_separator(top)),
                          options->omits_hints};
}

bool table_detect_layout(const char *text, const struct table_options *options, struct table_layout *layout,
                         struct rp_error *error)
{
    *layout = (struct table_layout){.scope = table_scope(text, options)};
    const struct text_line top = layout->scope.top;
    const char known[2] = {layout->scope.separator};
    const char *separators = known[0] ? known : TABLE_SEPARATORS;
    if (!is_every_column(options->columns) && !known[0])
        return rp_fail(error, RP_INVALID, "--columns needs --separator here, since more than one would fit");

    struct text_line line = top, above[2] = {0};
    for (;; above[1] = above[0], above[0] = line) {
        if (!line_advance_to_content(&line))
            return fail_without_rows(&layout->scope, error);
        if (is_row(&line, separators))
            break;
    }
    layout->dialect = (struct dialect){choose_separator(line, separators), options->decimal};
    layout->first_row = line;
    if (!known[0] && layout->dialect.separator == ',') {
        const struct text_line heading = find_heading(top, &line);
        if (options->decimal == ',' && line_is_one_number(&line))
            layout->dialect.separator = ';';
        else if (!options->decimal && !check_commas_separate(layout, &heading, error))
            return false;
    }
    return (!above->start || check_header(layout, above, error)) &&
           check_first_row(layout, above->start, options->skips, error) &&
           (options->decimal || find_decimal(layout, error));
}

static bool begins_line(const char *text, size_t at)
{
    return at == 0 || text[at - 1] == '\n' || text[at - 1] == '\r';
}

/* The text ends at that byte. */
static bool fail_zero_byte(const char *text, size_t at, struct rp_error *error)
{
    struct text_line line = {.next = text};
    while (line_advance(&line))
        continue;
    return rp_fail(error, RP_INVALID,
                   "line %" PRIu64 " has a zero byte, so the file is damaged or is not text",
                   line.number + begins_line(text, at));
}

/* Zeros among the rows, or in place of whole lines, are what a crash leaves of lost data. */
bool table_blank_padding(char *text, size_t size, const struct table_options *options, struct rp_error *error)
{
    if (strlen(text) == size)
        return true;
    char *blanked = malloc(size + 1);
    if (!blanked)
        return rp_out_of_memory(error);
    for (size_t at = 0; at < size; at++)
        blanked[at] = (char)(text[at] ? text[at] : ' ');
    blanked[size] = '\0';
    /* If this fails, so will the parser, with the same message. */
    struct table_layout layout;
    table_detect_layout(blanked, options, &layout, error);
    const size_t header_size = layout.first_row.start ? (size_t)(layout.first_row.start - blanked) : size;
    free(blanked);

    for (size_t at = strlen(text); at < size; at += strlen(text + at)) {
        if (at >= header_size || begins_line(text, at))
            return fail_zero_byte(text, at, error);
        text[at] = ' ';
    }
    return true;
}
