#include "client/cli/summary/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/array/api_types.h"
#include "client/cli/summary/median.h"
#include "common/span.h"
#include "common/util.h"

enum { FEW_COLUMNS = 16, BATCH = 1024, LEAST_NAME_WIDTH = 12 };

struct statistics {
    uint64_t numbers, nans;
    double minimum, median, maximum;
    long double sum;              /* which doubles cannot overflow */
    struct median *median_finder; /* NULL without medians */
};

struct summary {
    const rowpipe_result *result;
    struct rp_layout layout;
    size_t tally_count;
    struct statistics tallies[];
};

static void clear(struct summary *summary)
{
    for (struct statistics *tally = summary->tallies; tally < summary->tallies + summary->tally_count;
         tally++) {
        *tally = (struct statistics){.minimum = NAN, .maximum = NAN, .median_finder = tally->median_finder};
        if (tally->median_finder)
            median_clear(tally->median_finder);
    }
}

struct summary *summary_new(const rowpipe_result *result, const struct rp_layout *layout, bool with_medians,
                            struct rp_error *error)
{
    const bool few = !result->height && layout->length > 1 && layout->length <= FEW_COLUMNS &&
                     layout->outer * layout->inner > 1;
    const size_t count = result->column_count ? result->column_count : few ? layout->length : 1;
    struct summary *summary = calloc(1, sizeof *summary + count * sizeof summary->tallies[0]);
    bool made = summary != NULL;
    if (made)
        *summary = (struct summary){result, *layout, count};
    for (size_t each = 0; made && with_medians && each < count; each++)
        made = (summary->tallies[each].median_finder = median_new(type_of(&result->array) == RP_F32));
    if (!made) {
        summary_free(summary);
        rp_out_of_memory(error);
        return NULL;
    }
    clear(summary);
    return summary;
}

void summary_free(struct summary *summary)
{
    for (size_t each = 0; summary && each < summary->tally_count; each++)
        median_free(summary->tallies[each].median_finder);
    free(summary);
}

/* A result is real or complex, in single or double precision. A complex sample counts by its magnitude. */
static double value_at(const void *samples, enum rp_type type, size_t index)
{
    const float *singles = samples;
    const double *doubles = samples;
    if (type == RP_F32)
        return singles[index];
    if (type == RP_F64)
        return doubles[index];
    const double real = type == RP_C64 ? singles[2 * index] : doubles[2 * index];
    const double imaginary = type == RP_C64 ? singles[2 * index + 1] : doubles[2 * index + 1];
    if (type == RP_C64)
        return sqrt(real * real + imaginary * imaginary);
    return isunordered(real, imaginary) ? NAN : hypot(real, imaginary);
}

static bool add_run(struct statistics *total, const void *piece, enum rp_type type, size_t first,
                    size_t count, size_t stride, struct rp_error *error)
{
    struct statistics tally = *total;
    for (size_t each = 0; each < count;) {
        double numbers[BATCH];
        size_t found = 0;
        for (const size_t end = rp_min(each + BATCH, count); each < end; each++) {
            const double value = value_at(piece, type, first + each * stride);
            if (isnan(value))
                continue;
            /* This way round, the first number replaces the NaN that stood for none. */
            tally.minimum = tally.minimum < value ? tally.minimum : value;
            tally.maximum = tally.maximum > value ? tally.maximum : value;
            tally.sum += value;
            numbers[found++] = value;
        }
        tally.numbers += found;
        if (tally.median_finder && !median_add(tally.median_finder, numbers, found, error))
            return false;
    }
    tally.nans += count - (tally.numbers - total->numbers);
    *total = tally;
    return true;
}

/* How many of an item's samples, one after another, belong to one column. */
static uint64_t column_run(const struct summary *summary)
{
    const rowpipe_result *result = summary->result;
    const bool transposed = rp_axes_are_transposed(axes_of(result->axes), result->array.fortran);
    return transposed ? summary->layout.length / summary->tally_count : 1;
}

bool summary_add(struct summary *summary, uint64_t first_row, uint64_t rows, const void *piece,
                 struct rp_error *error)
{
    const enum rp_type type = type_of(&summary->result->array);
    const struct rp_span span = {summary->layout.length, summary->layout.inner, first_row, rows, true};
    if (first_row == 0)
        clear(summary);
    if (summary->tally_count == 1)
        return add_run(summary->tallies, piece, type, 0, rows * span.length, 1, error);

    /* A column's samples lie a row apart if rows are contiguous, and otherwise side by side, in runs. */
    const bool contiguous = span.inner == 1;
    const uint64_t run = column_run(summary);
    for (uint64_t row = 0, count; row < rows; row += count) {
        const struct rp_row_place place = rp_span_locate(&span, row);
        count = contiguous ? rows : place.neighbours;
        for (size_t sample = 0; sample < span.length; sample++)
            if (!add_run(&summary->tallies[sample / run % summary->tally_count], piece, type,
                         place.offset + sample * place.stride, count, contiguous ? span.length : 1, error))
                return false;
    }
    return true;
}

bool summary_finish(struct summary *summary, struct progress_counter *counter, struct rp_error *error)
{
    struct statistics *const end = summary->tallies + summary->tally_count;
    uint64_t work = 0;
    for (const struct statistics *tally = summary->tallies; tally < end && tally->median_finder; tally++)
        work += median_work(tally->median_finder);
    counter_start(counter, "summarising", work);
    for (struct statistics *tally = summary->tallies; tally < end && tally->median_finder; tally++)
        if (!median_find(tally->median_finder, counter, &tally->median, error))
            return false;
    return true;
}

struct tally_name {
    char text[RP_MAX_NAME + 1];
};

static struct tally_name name_of(const struct summary *summary, size_t tally)
{
    const rowpipe_result *result = summary->result;
    const bool is_complex = rp_type_is_complex(type_of(&result->array));
    struct tally_name name;
    if (tally < result->column_count)
        snprintf(name.text, sizeof name.text, "%s", result->columns[tally]);
    else if (summary->tally_count > 1)
        snprintf(name.text, sizeof name.text, is_complex ? "magnitude %zu" : "column %zu", tally);
    else
        snprintf(name.text, sizeof name.text, is_complex ? "magnitude" : "all");
    return name;
}

static double mean_of(const struct statistics *tally)
{
    return tally->numbers ? (double)(tally->sum / tally->numbers) : NAN;
}

/* The column count, if there is no such column. */
static size_t converged_column(const rowpipe_result *result)
{
    size_t column = 0;
    while (column < result->column_count && strcmp(result->columns[column], "converged") != 0)
        column++;
    return column;
}

bool summary_may_have_notes(const rowpipe_result *result)
{
    return converged_column(result) < result->column_count;
}

void summary_add_notes(const struct summary *summary, struct rp_notes *notes)
{
    if (!summary_may_have_notes(summary->result))
        return;
    const struct statistics *flags = &summary->tallies[converged_column(summary->result)];
    if (flags->minimum == 0 &&
        (flags->maximum == 0 || flags->maximum == 1)) /* unless later steps changed them */
        rp_note(notes, "%" PRIu64 " of %" PRIu64 " fits did not converge, and gave NaN",
                flags->numbers - (uint64_t)flags->sum, flags->numbers);
}

void summary_print(const struct summary *summary, FILE *stream)
{
    int width = LEAST_NAME_WIDTH;
    for (size_t each = 0; each < summary->result->column_count; each++)
        width = (int)rp_max(width, strlen(name_of(summary, each).text));
    print_line(stream, "%-*s %13s %13s %13s %13s %10s", width, "", "minimum", "median", "maximum", "mean",
               "NaN");
    for (size_t each = 0; each < summary->tally_count; each++) {
        const struct statistics *tally = &summary->tallies[each];
        print_line(stream, "%-*s %13.6g %13.6g %13.6g %13.6g %10" PRIu64, width, name_of(summary, each).text,
                   tally->minimum, without_nan_sign(tally->median), tally->maximum,
                   without_nan_sign(mean_of(tally)), tally->nans);
    }
}

json_t *summary_json(const struct summary *summary)
{
    json_t *list = json_array();
    for (size_t each = 0; each < summary->tally_count; each++) {
        const struct statistics *tally = &summary->tallies[each];
        json_array_append_new(list, json_pack("{so so so* so so sI}", "name",
                                              json_text(name_of(summary, each).text), "min",
                                              json_number(tally->minimum), "median",
                                              tally->median_finder ? json_number(tally->median) : NULL, "max",
                                              json_number(tally->maximum), "mean",
                                              json_number(mean_of(tally)), "nan", (json_int_t)tally->nans));
    }
    return list;
}
