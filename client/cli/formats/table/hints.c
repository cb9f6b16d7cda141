#include "client/cli/formats/table/hints.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/table/cell_counts.h"
#include "common/text.h"
#include "common/util.h"

enum { SAMPLED_LINES = 1000, MOST_CHOICES = 4 };

/* Lines in succession that have their numbers in the same columns, or one line that has none. */
struct block {
    struct text_line first, last;
    struct cell_counts head; /* of the first line */
    uint64_t rows, numbers, widest;
    bool has_plain_row; /* one with no text */
    bool ends_text;
};

struct hint {
    char separator;
    uint64_t most_numbers, most_plain_numbers; /* in any block, and in any that has a plain row */
    uint64_t bad_line;
    bool drops_bad_line;  /* it is in no table */
    bool repeats_refusal; /* a choice holds all of that line, so it is of no use alone */
    unsigned choices;
    char text[320];
};

static bool holds_line(const struct block *block, uint64_t number)
{
    return block->first.number <= number && number <= block->last.number;
}

/* Any label splits at spaces, so they must score twice as much as another separator. */
static char find_separator(const struct text_line *top)
{
    char best = ',';
    uint64_t most = 0;
    for (const char *separator = TABLE_SEPARATORS; *separator; separator++) {
        uint64_t score = 0;
        struct text_line line = *top;
        for (unsigned count = 0; count < SAMPLED_LINES && line_advance_to_content(&line); count++) {
            const struct cell_counts counts = count_cells(&line, *separator);
            score += counts.cells > 1 ? counts.numbers : 0;
        }
        if (score > most && (*separator != ' ' || score >= 2 * most)) {
            most = score;
            best = *separator;
        }
    }
    return best;
}

static bool is_numeric(const struct cell *cell)
{
    return cell->kind == CELL_TEXT ? looks_like_number(cell) : cell_is_number(cell);
}

/* Notes beside the rows may hold a number here and there, but a row with more or fewer numbers starts another
 * table. */
static bool are_alike(const struct text_line *one, const struct text_line *other, char separator)
{
    const struct dialect dialect = {separator};
    struct cells ones = cells_of(one, dialect), others = cells_of(other, dialect);
    uint64_t shared = 0, clashes = 0;
    for (;;) {
        struct cell left = {0}, right = {0};
        const int present = cells_next(&ones, &left) + cells_next(&others, &right);
        const int numbers = is_numeric(&left) + is_numeric(&right);
        const bool has_text = left.kind == CELL_TEXT || right.kind == CELL_TEXT;
        if (present == 0 || (present == 1 && has_text))
            return clashes == 0 || shared > clashes;
        if (present == 1 && numbers == 1)
            return false;
        shared += numbers == 2;
        clashes += numbers == 1 && has_text;
    }
}

/* Such lines are alike, which spares reading both again. */
static bool are_equal_rows(const struct cell_counts *one, const struct cell_counts *other)
{
    return one->numbers && has_no_text(one) && has_no_text(other) && one->cells == other->cells;
}

/* Moves on to the block after `block->last`. */
static bool block_advance(struct block *block, char separator)
{
    struct text_line line = block->last;
    if (!line_advance_to_content(&line))
        return false;
    *block = (struct block){.first = line, .head = count_cells(&line, separator)};
    struct text_line model = line; /* the last with a number */
    for (struct cell_counts counts = block->head, above;;) {
        model = counts.numbers ? line : model;
        block->last = line;
        block->rows++;
        block->numbers += counts.numbers;
        block->widest = rp_max(block->widest, counts.cells);
        block->has_plain_row |= counts.numbers && has_no_text(&counts);
        block->ends_text = !line_advance_to_content(&line);
        if (block->ends_text || !block->numbers)
            return true;
        above = counts;
        counts = count_cells(&line, separator);
        if (!are_equal_rows(&above, &counts) && !are_alike(&model, &line, separator))
            return true;
    }
}

/* Lines such as "Samples,500" are settings, unless they hold more than the plain rows do. Several that
 * begin with a number are rows with notes beside them. */
static bool is_table(const struct hint *hint, const struct block *block)
{
    if (block->rows == 1 && !block->has_plain_row)
        return block->numbers > 0 && block->numbers == hint->most_numbers && !hint->most_plain_numbers;
    return block->has_plain_row || cell_is_number(&block->head.first) ||
           block->numbers > rp_min(block->rows, hint->most_plain_numbers);
}

/* Whichever columns are chosen. */
static struct cell_counts count_every_cell(struct text_line line, char separator)
{
    line.columns = (struct column_range){0};
    return count_cells(&line, separator);
}

/* Whether a block that is no table may belong to the table next to it. */
static bool is_damaged_row(const struct block *block, const struct block *table, char separator)
{
    const struct cell_counts *line = &block->head, *row = &table->head;
    const bool is_below = block->first.number > table->first.number;
    /* It is too short for the chosen columns, so it is text if it begins with a word where rows do not. */
    if (is_below && !line->filled_end)
        return !count_every_cell(block->first, separator).begins_with_word ||
               count_every_cell(table->last, separator).begins_with_word;
    if (!line->begins_with_word)
        return is_below || line->numbers > 0 || has_touching_numbers(&block->last, &table->first);
    if (!is_below && is_mistyped_beside_settings(&block->first, row, separator))
        return line->cells == row->cells;
    return line->numbers > 0 && line->cells == row->cells && (is_below || row->first.kind == CELL_TEXT);
}

static void add_choice(struct hint *hint, const struct block *block, struct column_range columns)
{
    if (++hint->choices > MOST_CHOICES)
        return;
    rp_append(hint->text, sizeof hint->text, hint->choices > 1 ? ", or " : "");
    if (columns.kept) {
        const char mark = hint->separator, quoted[] = {'\'', mark, '\'', '\0'};
        rp_append(hint->text, sizeof hint->text, "--separator %s --columns %" PRIu64 "-%" PRIu64 " ",
                  mark == '\t'  ? "tab"
                  : mark == ' ' ? "space"
                  : mark == ',' ? ","
                                : quoted,
                  columns.skipped + 1, columns.skipped + columns.kept);
    }
    if (block->ends_text && !block->last.last)
        rp_append(hint->text, sizeof hint->text, "--skip-lines %" PRIu64, block->first.number - 1);
    else
        rp_append(hint->text, sizeof hint->text, "--lines %" PRIu64 "-%" PRIu64, block->first.number,
                  block->last.number);
}

struct column {
    uint64_t cells, numbers, texts;
};

/* Adds each range of columns that is free of text. Fails if there is text in a column of mostly numbers. */
static bool add_ranges(struct hint *hint, const struct block *block, const struct column *columns)
{
    bool has_text = false;
    for (const struct column *column = columns; column < columns + block->widest; column++) {
        if (column->texts && 2 * column->numbers >= block->rows)
            return false;
        has_text |= column->texts > 0;
    }
    if (!has_text) {
        hint->repeats_refusal |= holds_line(block, hint->bad_line);
        add_choice(hint, block, (struct column_range){0});
        return true;
    }
    if (block->first.columns.gaps)
        return false;
    const unsigned earlier = hint->choices;
    for (uint64_t at = 0; at < block->widest; at++) {
        uint64_t start = UINT64_MAX, end = 0;
        for (; at < block->widest && !columns[at].texts && columns[at].cells == block->rows; at++) {
            start = columns[at].numbers ? rp_min(start, at) : start;
            end = columns[at].numbers ? at + 1 : end;
        }
        if (end)
            add_choice(hint, block, (struct column_range){block->first.columns.skipped + start, end - start});
    }
    return hint->choices > earlier;
}

static bool add_table(struct hint *hint, const struct block *block)
{
    struct column *columns = calloc(block->widest, sizeof *columns);
    if (!columns)
        return false;
    struct text_line line = block->first;
    line.last = block->last.number;
    do {
        struct cells cells = cells_of(&line, (struct dialect){hint->separator});
        struct column *column = columns;
        for (struct cell cell; cells_next(&cells, &cell); column++) {
            column->cells++;
            column->numbers += cell_is_number(&cell);
            column->texts += cell.kind == CELL_TEXT;
        }
    } while (line_advance_to_content(&line));
    const bool added = add_ranges(hint, block, columns);
    free(columns);
    return added;
}

/* A first line that may hold the columns' coordinates is left out of one choice, and kept in another. */
static bool add_readings(struct hint *hint, const struct block *block)
{
    if (block->rows == 1 || judge_axis_line(block->first, hint->separator) == AXIS_LINE_NO)
        return add_table(hint, block);
    struct block rest = *block;
    rest.rows--;
    if (!line_advance_to_content(&rest.first) || !add_table(hint, &rest))
        return false;
    rp_append(hint->text, sizeof hint->text, " if line %" PRIu64 " holds the columns' coordinates",
              block->first.number);
    add_table(hint, block);
    return true;
}

static struct hint begin_hint(const struct scope *scope)
{
    struct hint hint = {.separator = scope->separator ? scope->separator : find_separator(&scope->top)};
    for (struct block block = {.last = scope->top}; block_advance(&block, hint.separator);) {
        hint.most_numbers = rp_max(hint.most_numbers, block.numbers);
        if (block.has_plain_row)
            hint.most_plain_numbers = rp_max(hint.most_plain_numbers, block.numbers);
    }
    return hint;
}

static bool meet_at_damaged_row(const struct hint *hint, const struct block *before,
                                const struct block *block)
{
    const bool is_rows = is_table(hint, block);
    return before->rows && is_rows != is_table(hint, before) &&
           (is_rows ? is_damaged_row(before, block, hint->separator)
                    : is_damaged_row(block, before, hint->separator));
}

static bool add_blocks(struct hint *hint, const struct text_line *top)
{
    for (struct block block = {.last = *top}, before = {0}; block_advance(&block, hint->separator);
         before = block) {
        const bool is_rows = is_table(hint, &block);
        hint->drops_bad_line |= !is_rows && holds_line(&block, hint->bad_line);
        if (meet_at_damaged_row(hint, &before, &block) || (is_rows && !add_readings(hint, &block)))
            return false;
    }
    return hint->choices > (hint->repeats_refusal ? 1 : 0);
}

bool fail_with_hint(const struct scope *scope, uint64_t bad_line, struct rp_error *error)
{
    if (scope->omits_hints)
        return false;
    struct hint hint = begin_hint(scope);
    hint.bad_line = bad_line;
    if (add_blocks(&hint, &scope->top) && hint.choices <= MOST_CHOICES)
        rp_append(error->message, sizeof error->message, "; %sgive %s",
                  hint.drops_bad_line ? "if that line is no row, " : "", hint.text);
    else
        rp_append(error->message, sizeof error->message,
                  "; mend the file, or choose a part of it with --lines or --columns");
    return false;
}

bool fail_without_rows(const struct scope *scope, struct rp_error *error)
{
    const struct hint hint = begin_hint(scope);
    for (struct block block = {.last = scope->top}; block_advance(&block, hint.separator);)
        if (is_table(&hint, &block))
            return fail_at_text(&block.first, hint.separator, error) || fail_with_hint(scope, 0, error);
    return rp_fail(error, RP_INVALID, "it is text with no row of numbers");
}

/* The same gap after every row is only double spacing. */
static uint64_t least_step(const struct block *block)
{
    uint64_t least = UINT64_MAX;
    for (struct text_line line = block->first; line.number < block->last.number;) {
        const uint64_t before = line.number;
        line_advance_to_content(&line);
        least = rp_min(least, line.number - before);
    }
    return least;
}

static bool has_comment_between(struct text_line line, const struct text_line *next)
{
    while (line.number + 1 < next->number && line_advance(&line))
        if (!line_is_empty_row(&line))
            return true;
    return false;
}

bool find_table_ends(const struct scope *scope, bool at_empty_rows,
                     bool (*found)(void *context, const struct text_line *last_row), void *context)
{
    const struct hint hint = begin_hint(scope);
    for (struct block block = {.last = scope->top}, before = {0}; block_advance(&block, hint.separator);
         before = block) {
        if (meet_at_damaged_row(&hint, &before, &block))
            return false;
        if (!is_table(&hint, &block))
            continue;
        if (before.rows && is_table(&hint, &before) && before.last.number + 1 == block.first.number)
            return false;
        /* In one column, an empty row may be a missing value. */
        const bool any_gap_ends = at_empty_rows && block.widest > 1;
        const uint64_t step = least_step(&block);
        for (struct text_line row = block.first, next = row; row.number < block.last.number; row = next) {
            line_advance_to_content(&next);
            if (next.number - row.number > step && (any_gap_ends || has_comment_between(row, &next)) &&
                !found(context, &row))
                return false;
        }
        if (!found(context, &block.last))
            return false;
    }
    return true;
}
