#include "client/cli/formats/table/survey.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/util.h"

/* The earlier wins a tie: 1,5;2,5 has decimal commas. */
static const char all_separators[] = ";|\t, ";

enum { VOTING_ROWS = 32, VOTING_CELLS = 256 };

/* What a line's cells are. */
struct census {
    uint64_t cells, numbers, words;
    uint64_t damaged;                  /* text that looks like a mistyped number */
    uint64_t first_filled, filled_end; /* the span of those that are not empty */
    struct cell first;                 /* that is not empty */
};

/* The bytes of the digit at `at`, if it is a full-width, Arabic, Persian or Devanagari one; otherwise 0. */
static size_t other_digit_size(const char *at)
{
    static const char *const ranges[][2] = {
        {"\uff10", "\uff19"}, {"\u0660", "\u0669"}, {"\u06f0", "\u06f9"}, {"\u0966", "\u096f"}};
    for (size_t i = 0; i < RP_COUNT(ranges); i++) {
        const size_t size = strlen(ranges[i][0]);
        if (strncmp(at, ranges[i][0], size) >= 0 && strncmp(at, ranges[i][1], size) <= 0)
            return size;
    }
    return 0;
}

/* The same for the signs and marks that are typed with those digits. */
static size_t other_mark_size(const char *at)
{
    static const char *const marks[] = {"\uff0b", "\uff0c", "\uff0d", "\uff0e", "\uff25",
                                        "\uff45", "\u2212", "\u066b", "\u066c"};
    for (size_t i = 0; i < RP_COUNT(marks); i++)
        if (!strncmp(at, marks[i], strlen(marks[i])))
            return strlen(marks[i]);
    return 0;
}

static bool is_number_in_other_digits(const struct cell *cell)
{
    size_t digit_bytes = 0;
    for (const char *at = cell->start; at < cell->end;) {
        const size_t digit = other_digit_size(at), size = digit ? digit : other_mark_size(at);
        if (!size && !strchr("0123456789+-.,eE", *at))
            return false;
        digit_bytes += digit;
        at += size ? size : 1;
    }
    return digit_bytes > 0;
}

/* 1.2.3, 12x and O.5 look like numbers. 2theta, x1 and x=0.5 look like names. */
static bool looks_like_number(const struct cell *cell)
{
    if (is_number_in_other_digits(cell))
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

static struct census take_census(const struct line *line, char separator, uint64_t most_cells)
{
    struct census census = {0};
    struct cells cells = cells_of(line, (struct dialect){separator});
    for (struct cell cell; census.cells < most_cells && cells_next(&cells, &cell); census.cells++) {
        if (cell.kind == CELL_EMPTY)
            continue;
        if (census.filled_end == 0) {
            census.first = cell;
            census.first_filled = census.cells;
        }
        census.filled_end = census.cells + 1;
        if (cell_is_number(&cell))
            census.numbers++;
        else if (looks_like_number(&cell))
            census.damaged++;
        else
            census.words++;
    }
    return census;
}

static bool has_no_text(const struct census *census)
{
    return census->words + census->damaged == 0;
}

static bool is_row(const struct line *line, const char *separators)
{
    for (; *separators; separators++) {
        const struct census census = take_census(line, *separators, VOTING_CELLS);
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
            const struct census census = take_census(&row, *separators, VOTING_CELLS);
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

/* The row's first run of cells that are not text. */
static struct column_range find_numbers(const struct line *row, char separator)
{
    struct column_range range = {row->columns.skipped};
    struct cells cells = cells_of(row, (struct dialect){separator});
    for (struct cell cell; cells_next(&cells, &cell);) {
        if (range.kept && cell.kind == CELL_TEXT)
            break;
        if (range.kept || cell_is_number(&cell))
            range.kept++;
        else
            range.skipped++;
    }
    return range;
}

static bool fail_at_text(const struct line *line, char separator, struct rp_error *error)
{
    struct cells cells = cells_of(line, (struct dialect){separator});
    struct cell cell = {line->start, line->end};
    uint64_t column = line->columns.skipped + 1;
    while (cells_next(&cells, &cell) && cell.kind != CELL_TEXT)
        column++;
    return rp_fail(error, RP_INVALID, "line %" PRIu64 ", column %" PRIu64 ": \"%s\" is not a number",
                   line->number, column, excerpt_of(cell.start, cell.end).text);
}

static bool fail_labelled(const struct line *row, char separator, struct rp_error *error)
{
    const struct column_range range = find_numbers(row, separator);
    const char quoted[] = {'\'', separator, '\'', '\0'};
    const char *typed = separator == '\t'  ? "tab"
                        : separator == ' ' ? "space"
                        : separator == ',' ? ","
                                           : quoted;
    fail_at_text(row, separator, error);
    rp_append(
        error->message, sizeof error->message,
        ", and no line holds only numbers; choose those that do, as with --separator %s --columns %" PRIu64
        "-%" PRIu64,
        typed, range.skipped + 1, range.skipped + range.kept);
    return false;
}

/* In a table of one column, "about 1.25" between the header and the numbers. */
static bool may_be_noted_value(const struct line above[2], const struct census *row)
{
    if (row->cells > 1 || !above[1].start || !is_every_column(above->columns))
        return false;
    const struct census words = take_census(above, ' ', 3);
    return words.cells == 2 && words.numbers == 1 && !strchr(":=", words.first.end[-1]) &&
           memchr(above->start, '.', (size_t)(above->end - above->start));
}

/* Every line has text in it, such as a column of dates. The last line shows best what the rows are like. */
static bool fail_without_rows(struct line line, const struct line *last, const char *separators,
                              struct rp_error *error)
{
    struct census usual = {0};
    char separator = 0;
    for (; last->start && *separators; separators++) {
        const struct census census = take_census(last, *separators, VOTING_CELLS);
        /* Tabs are spaces too, and words part at spaces. */
        if (census.numbers > usual.numbers && !(*separators == ' ' && separator == '\t')) {
            usual = census;
            separator = *separators;
        }
    }
    while (separator && line_advance_to_content(&line)) {
        const struct census census = take_census(&line, separator, VOTING_CELLS);
        if (census.cells != usual.cells || census.numbers < usual.numbers)
            continue;
        if (!has_no_text(&census))
            return fail_labelled(&line, separator, error);
    }
    return rp_fail(error, RP_INVALID, "it is text with no row of numbers");
}

/* Whether the line just above the numbers may be the first of them, with a mistake in it. Spaces part the
 * words of any title, so with them a number or two proves less. */
static bool may_be_row(const struct census *above, const struct census *row, char separator)
{
    const bool begins_with_word = above->first.kind == CELL_TEXT && !looks_like_number(&above->first);
    if (begins_with_word && (above->first.end[-1] == ':' || above->first.end[-1] == '='))
        return false;
    const bool as_wide = above->filled_end >= row->filled_end && above->filled_end <= row->cells;
    if (!as_wide)
        return !begins_with_word && above->numbers > 0 &&
               (separator != ' ' || above->numbers >= row->numbers ||
                above->numbers + above->damaged > above->words);
    return above->words == 0 || above->numbers >= (separator == ' ' ? above->words : 1);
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
    uint64_t count = 0, reals = 0;
    for (bool first = true; cells_next(&names, &name) && cells_next(&values, &value); first = false) {
        if (first && name.kind == CELL_EMPTY)
            continue;
        if (name.real != (double)count++ || name.start + strspn(name.start, "0123456789") != name.end)
            return false;
        const bool is_whole = value.start + strspn(value.start, "-0123456789") >= value.end;
        if (is_whole && value.kind != CELL_EMPTY && *line->start != separator)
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
static bool check_top(struct survey *survey, const struct line above[2], const struct table_options *options,
                      struct rp_error *error)
{
    const struct line *first = &survey->first_row;
    const char separator = survey->dialect.separator;
    if (!above->start)
        return options->skips || !may_be_column_numbers(first, separator) ||
               rp_fail(error, RP_INVALID,
                       "line %" PRIu64
                       ": \"%s\" may be the columns' numbers or a row; give --skip-lines %" PRIu64
                       " to leave it out, or --skip-lines 0 to keep it",
                       first->number, excerpt_of(first->start, first->end).text, first->number);

    const struct census header = take_census(above, separator, UINT64_MAX),
                        row = take_census(first, separator, UINT64_MAX);
    if (header.filled_end == 0 ||
        !(may_be_row(&header, &row, separator) || may_be_noted_value(above, &row))) {
        note_header(survey, &header, &row);
        if (survey->named_end && above[1].start) {
            const struct census names = take_census(&above[1], separator, UINT64_MAX);
            note_header(survey, &names, &row);
        }
        return !may_be_cut_at_decimals(first, &header, &row) ||
               rp_fail(error, RP_INVALID,
                       "line %" PRIu64
                       " has twice the cells of the header, as if commas were decimal marks too; "
                       "save it with semicolons, or if that is no header, give --skip-lines %" PRIu64,
                       first->number, above->number);
    }
    fail_at_text(above, separator, error);
    rp_append(error->message, sizeof error->message,
              "; if the line is a header and not a row, give --skip-lines %" PRIu64, above->number);
    return false;
}

/* Lines such as 1,5 are two columns if a header says "x,y", but not if it says "Height, mm". */
static bool check_commas_separate(const struct survey *survey, const struct line *heading,
                                  struct rp_error *error)
{
    if (heading->start && take_census(heading, ',', 3).cells == 2 &&
        !memmem(heading->start, (size_t)(heading->end - heading->start), ", ", 2))
        return true;
    struct line line = survey->first_row, doubtful = {0};
    do {
        const uint64_t cells = take_census(&line, ',', 3).cells;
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
    return strncasecmp(at, "sep=", 4) == 0 && strchr(all_separators, at[4]) ? at[4] : '\0';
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
    const char *separators = known[0] ? known : all_separators;
    if (!is_every_column(options->columns) && !known[0])
        return rp_fail(error, RP_INVALID, "--columns needs --separator, since text may hold any mark");
    struct line top = {.next = text, .columns = options->columns};
    while ((top.number < options->skip_lines || (declared && top.number == 0)) && line_advance(&top))
        continue;

    struct line line = top, above[2] = {0};
    for (;; above[1] = above[0], above[0] = line) {
        if (!line_advance_to_content(&line))
            return fail_without_rows(top, above, separators, error);
        if (is_row(&line, separators))
            break;
    }
    *survey = (struct survey){{elect_separator(line, separators), options->decimal}, line};
    if (!known[0] && survey->dialect.separator == ',') {
        const struct line heading = find_heading(top, &line);
        if (options->decimal == ',' && line_is_one_number(&line))
            survey->dialect.separator = ';';
        else if (!options->decimal && !check_commas_separate(survey, &heading, error))
            return false;
    }
    return check_top(survey, above, options, error) && (options->decimal || find_decimal(survey, error));
}
