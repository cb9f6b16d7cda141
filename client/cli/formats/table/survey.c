#include "client/cli/formats/table/survey.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "client/cli/formats/table/census.h"
#include "client/cli/formats/table/hints.h"
#include "common/util.h"

enum { VOTING_ROWS = 32, VOTING_CELLS = 256 };

/* Of the line's first cells only, since a row may be as long as the file. */
static struct census sample_census(struct line line, char separator)
{
    if (!line.columns.kept || line.columns.kept > VOTING_CELLS)
        line.columns.kept = VOTING_CELLS;
    return take_census(&line, separator);
}

static bool is_row(const struct line *line, const char *separators)
{
    for (; *separators; separators++) {
        const struct census census = sample_census(*line, *separators);
        if (has_no_text(&census) && (census.numbers || is_every_column(line->columns)))
            return true;
    }
    return false;
}

/* The one that parts the most of the first rows into numbers. A single column is left to the comma. */
static char elect_separator(struct line line, const char *separators)
{
    char best = separators[1] ? ',' : separators[0];
    for (unsigned most = 0; *separators; separators++) {
        struct line row = line;
        unsigned votes = 0, rows = 0;
        do {
            const struct census census = sample_census(row, *separators);
            if (has_no_text(&census) && census.cells > 1)
                votes += census.numbers > 1 ? 2 : 1;
        } while (++rows < VOTING_ROWS && line_advance_to_content(&row));
        if (votes > most) {
            most = votes;
            best = *separators;
        }
    }
    return best;
}

/* In a table of one column, "about 1.25" between the header and the numbers. */
static bool may_be_noted_value(const struct line above[2], const struct census *row)
{
    if (row->cells > 1 || !above[1].start || !is_every_column(above->columns))
        return false;
    const struct census words = take_census(above, ' ');
    return words.cells == 2 && words.numbers == 1 && !strchr(":=", words.first.end[-1]) &&
           memchr(above->start, '.', (size_t)(above->end - above->start));
}

/* Whether the line just above the numbers may be the first of them, with a mistake in it. Spaces part the
 * words of any title, so with them a number or two proves less. */
static bool may_be_row(const struct census *above, const struct census *row, char separator)
{
    /* An oscilloscope writes its settings beside the first rows, in columns that are empty further down. */
    if (above->first_filled < row->first_filled && above->numbers >= row->numbers)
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
static bool may_be_column_numbers(const struct line *line, char separator)
{
    struct line below = *line;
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
static void note_header(struct survey *survey, const struct census *header, const struct census *row)
{
    if (header->filled_end >= row->filled_end && header->filled_end <= row->cells) {
        if (!survey->named_end || header->first_filled < survey->first_named)
            survey->first_named = header->first_filled;
        survey->named_end = rp_max(survey->named_end, header->filled_end);
    } else if (!survey->named_end && header->cells + 1 == row->cells && header->first.quoted &&
               row->first.quoted) {
        survey->first_named = 1; /* R's write.table leaves no cell above the rows' names */
        survey->named_end = row->cells;
    }
}

/* Under "x,y", the row 1,5,2,25 is likelier to be two numbers than four. */
static bool may_be_cut_at_decimals(const struct line *line, const struct census *header,
                                   const struct census *row)
{
    return header->words > 1 && header->words == header->cells && row->numbers == 2 * header->cells &&
           line->start + strspn(line->start, "0123456789,-") >= line->end;
}

/* `above` is the two lines before the first row, the nearer first. */
static bool check_header(struct survey *survey, const struct line above[2], struct rp_error *error)
{
    const struct line *first = &survey->first_row;
    const char separator = survey->dialect.separator;
    const struct census header = take_census(above, separator), row = take_census(first, separator);
    if (header.filled_end && (may_be_row(&header, &row, separator) || may_be_noted_value(above, &row) ||
                              has_touching_numbers(above, first))) {
        fail_at_text(above, separator, error);
        return fail_with_hint(&survey->scope, above->number, error);
    }
    note_header(survey, &header, &row);
    if (survey->named_end && above[1].start) {
        const struct census names = take_census(&above[1], separator);
        note_header(survey, &names, &row);
    }
    return !may_be_cut_at_decimals(first, &header, &row) ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64 " has twice the cells of the header, as if commas were decimal marks too; "
                   "save it with semicolons, or if that is no header, give --skip-lines %" PRIu64,
                   first->number, above->number);
}

/* A first row that may hold the columns' coordinates is refused, or only noted where that is less likely. */
static bool check_first_row(struct survey *survey, bool has_title, bool is_chosen, struct rp_error *error)
{
    const struct line *first = &survey->first_row;
    const enum axis_line axis = judge_axis_line(*first, survey->dialect.separator);
    if (is_chosen || survey->named_end) {
        survey->may_begin_with_axis = axis == AXIS_LINE_LIKELY;
        return true;
    }
    survey->may_begin_with_axis = axis != AXIS_LINE_NO;
    return (axis != AXIS_LINE_LIKELY &&
            (has_title || !may_be_column_numbers(first, survey->dialect.separator))) ||
           rp_fail(error, RP_INVALID,
                   "line %" PRIu64 ": \"%s\" may be a row, or the columns' coordinates or numbers; "
                   "give --skip-lines %" PRIu64 " to leave it out, or --skip-lines %" PRIu64 " to keep it",
                   first->number, excerpt_of(first->start, first->end).text, first->number,
                   first->number - 1);
}

/* Lines such as 1,5 are two columns if a header says "x,y", but not if it says "Height, mm". */
static bool check_commas_separate(const struct survey *survey, const struct line *heading,
                                  struct rp_error *error)
{
    if (heading->start && take_census(heading, ',').cells == 2 &&
        !memmem(heading->start, (size_t)(heading->end - heading->start), ", ", 2))
        return true;
    struct line line = survey->first_row, doubtful = {0};
    do {
        const uint64_t cells = sample_census(line, ',').cells;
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

/* The first cell that only one mark can read decides. Where all are like 1,234 or 1.234, custom does, if it
 * can: semicolons go with decimal commas, and other separators with points. */
static bool find_decimal(struct survey *survey, struct rp_error *error)
{
    struct line line = survey->first_row;
    const char separator = survey->dialect.separator, custom = separator == ';' ? ',' : '.';
    survey->dialect.decimal = custom;
    if (!strchr(line.start, separator == ';' ? '.' : separator == ',' ? '"' : ','))
        return true;

    struct cell doubtful = {0};
    uint64_t doubtful_line = 0;
    do {
        struct cells cells = cells_of(&line, (struct dialect){separator});
        for (struct cell cell; cells_next(&cells, &cell);) {
            const bool by_point = cell_read(&cell, '.'), by_comma = cell_read(&cell, ',');
            if (by_point != by_comma) {
                survey->dialect.decimal = by_point ? '.' : ',';
                return true;
            }
            if (!doubtful.start && cell_read(&cell, custom) && cell.grouping == GROUPING_DOUBTFUL) {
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
    struct line line = {.next = text};
    if (!line_advance(&line))
        return 0;
    const char *at = line.start + (*line.start == '"');
    return strncasecmp(at, "sep=", 4) == 0 && strchr(TABLE_SEPARATORS, at[4]) ? at[4] : '\0';
}

/* The line that is not blank and comes last before `end`, be it a comment. */
static struct line find_heading(struct line line, const struct line *end)
{
    struct line heading = {0};
    while (line_advance(&line) && line.number < end->number)
        if (line.start + strspn(line.start, " \t,") < line.end)
            heading = line;
    return heading;
}

bool table_survey(const char *text, const struct table_options *options, struct survey *survey,
                  struct rp_error *error)
{
    const char declared = declared_separator(text);
    const char known[2] = {(char)(options->separator ? options->separator : declared)};
    const char *separators = known[0] ? known : TABLE_SEPARATORS;
    if (!is_every_column(options->columns) && !known[0])
        return rp_fail(error, RP_INVALID, "--columns needs --separator, since text may hold any mark");
    struct line top = {.next = text, .last = options->last_line, .columns = options->columns};
    while ((top.number < options->skip_lines || (declared && top.number == 0)) && line_advance(&top))
        continue;
    *survey = (struct survey){.scope = {top, known[0]}};

    struct line line = top, above[2] = {0};
    for (;; above[1] = above[0], above[0] = line) {
        if (!line_advance_to_content(&line))
            return fail_without_rows(&survey->scope, error);
        if (is_row(&line, separators))
            break;
    }
    survey->dialect = (struct dialect){elect_separator(line, separators), options->decimal};
    survey->first_row = line;
    if (!known[0] && survey->dialect.separator == ',') {
        const struct line heading = find_heading(top, &line);
        if (options->decimal == ',' && line_is_one_number(&line))
            survey->dialect.separator = ';';
        else if (!options->decimal && !check_commas_separate(survey, &heading, error))
            return false;
    }
    return (!above->start || check_header(survey, above, error)) &&
           check_first_row(survey, above->start, options->skips, error) &&
           (options->decimal || find_decimal(survey, error));
}
