/* What a line's cells are, which tells a row of numbers from a title or a header. */
#pragma once

#include "client/cli/formats/table/cells.h"

/* Of text: 1.2.3, 12x and O.5 look like numbers. 2theta, x1 and x=0.5 look like names. */
bool looks_like_number(const struct cell *cell);

struct cell_counts {
    uint64_t cells, numbers, words;
    uint64_t damaged;                  /* text that looks like a mistyped number */
    uint64_t first_filled, filled_end; /* the span of those that are not empty */
    struct cell first;                 /* that is not empty */
    bool begins_with_word;
};

struct cell_counts count_cells(const struct text_line *line, char separator);

static inline bool has_no_text(const struct cell_counts *counts)
{
    return counts->words + counts->damaged == 0;
}

/* Whether the line is like the row, but for numbers of fixed width that touch, as in 1.000E+00-2.500E-01. */
bool has_touching_numbers(const struct text_line *line, const struct text_line *row);

/* Whether the line is like the row but for one mistyped number, and has more in the row's empty first
 * columns. */
bool is_mistyped_beside_settings(const struct text_line *line, const struct cell_counts *row, char separator);

/* Whether a line of numbers holds the columns' coordinates, such as wavelengths, and so is no row. */
enum axis_line { AXIS_LINE_NO, AXIS_LINE_POSSIBLE, AXIS_LINE_LIKELY };

enum axis_line judge_axis_line(struct text_line line, char separator);
