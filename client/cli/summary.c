#include "client/cli/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "client/cli/bridge.h"
#include "common/span.h"
#include "common/util.h"

struct tally {
    uint64_t numbers, nans;
    double minimum, maximum;
    long double sum; /* which doubles cannot overflow */
};

struct summary {
    const rowpipe_result *result;
    struct rp_layout layout;
    size_t tally_count;
    struct tally tallies[];
};

static void clear(struct summary *summary)
{
    for (size_t each = 0; each < summary->tally_count; each++)
        summary->tallies[each] = (struct tally){.minimum = NAN, .maximum = NAN};
}

struct summary *summary_new(const rowpipe_result *result, const struct rp_layout *layout,
                            struct rp_error *error)
{
    const size_t count = result->column_count ? layout->length : 1;
    struct summary *summary = malloc(sizeof *summary + count * sizeof summary->tallies[0]);
    if (!summary) {
        rp_out_of_memory(error);
        return NULL;
    }
    *summary = (struct summary){result, *layout, count};
    clear(summary);
    return summary;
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

static void add_run(struct tally *total, const void *piece, enum rp_type type, size_t first, size_t count,
                    size_t stride)
{
    struct tally tally = *total;
    for (size_t each = 0; each < count; each++) {
        const double value = value_at(piece, type, first + each * stride);
        if (isnan(value)) {
            tally.nans++;
            continue;
        }
        /* This way round, the first number replaces the NaN that stood for none. */
        tally.minimum = tally.minimum < value ? tally.minimum : value;
        tally.maximum = tally.maximum > value ? tally.maximum : value;
        tally.sum += value;
        tally.numbers++;
    }
    *total = tally;
}

void summary_add(struct summary *summary, uint64_t first_row, uint64_t rows, const void *piece)
{
    const enum rp_type type = type_of(&summary->result->array);
    const struct rp_span span = {summary->layout.length, summary->layout.inner, first_row, rows, true};
    if (first_row == 0)
        clear(summary);
    if (summary->tally_count == 1) {
        add_run(summary->tallies, piece, type, 0, rows * span.length, 1);
    } else if (span.inner == 1) {
        for (size_t column = 0; column < span.length; column++)
            add_run(&summary->tallies[column], piece, type, column, rows, span.length);
    } else {
        for (uint64_t row = 0; row < rows;) {
            const struct rp_row_place place = rp_span_locate(&span, row);
            for (size_t column = 0; column < span.length; column++)
                add_run(&summary->tallies[column], piece, type, place.offset + column * place.stride,
                        place.neighbours, 1);
            row += place.neighbours;
        }
    }
}

static const char *name_of(const struct summary *summary, size_t tally)
{
    const rowpipe_result *result = summary->result;
    if (tally < result->column_count)
        return result->columns[tally];
    return rp_type_is_complex(type_of(&result->array)) ? "magnitude" : "all";
}

static double mean_of(const struct tally *tally)
{
    return tally->numbers ? (double)(tally->sum / tally->numbers) : NAN;
}

void summary_print(const struct summary *summary, FILE *stream)
{
    print_line(stream, "%-12s %13s %13s %13s %10s", "", "minimum", "mean", "maximum", "NaN");
    for (size_t each = 0; each < summary->tally_count; each++) {
        const struct tally *tally = &summary->tallies[each];
        print_line(stream, "%-12s %13.6g %13.6g %13.6g %10" PRIu64, name_of(summary, each), tally->minimum,
                   mean_of(tally), tally->maximum, tally->nans);
    }
}

json_t *summary_json(const struct summary *summary)
{
    json_t *list = json_array();
    for (size_t each = 0; each < summary->tally_count; each++) {
        const struct tally *tally = &summary->tallies[each];
        json_array_append_new(list,
                              json_pack("{so so so so sI}", "name", json_text(name_of(summary, each)), "min",
                                        json_number(tally->minimum), "mean", json_number(mean_of(tally)),
                                        "max", json_number(tally->maximum), "nan", (json_int_t)tally->nans));
    }
    return list;
}
