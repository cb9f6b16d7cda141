#include "client/cli/load/comparison.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "common/value.h"

#define TOLERANCE 1e-3 /* of a column's range */
#define ROWS_PER_OUTLIER 1000

/* A column may hold nothing but rounding, as the first of a spectrum does after `dc`. So each is allowed this
 * many units in the last place of the result's largest value. */
#define ULPS 8

static unsigned parts_of(enum rp_type type)
{
    return rp_type_is_complex(type) ? 2 : 1;
}

static uint64_t rows_of(const struct comparison *comparison)
{
    return comparison->layout.outer * comparison->layout.inner;
}

/* Returns the largest size of a finite value. A lone row has no range, so its own size stands in. */
static double measure_column(struct comparison *comparison, uint64_t column, unsigned part)
{
    const struct rp_layout layout = comparison->layout;
    const unsigned parts = parts_of(comparison->type);
    double least = INFINITY, most = -INFINITY;
    for (uint64_t outer = 0; outer < layout.outer; outer++) {
        for (uint64_t inner = 0; inner < layout.inner; inner++) {
            const uint64_t sample = (outer * layout.length + column) * layout.inner + inner;
            const double value = rp_value_at(comparison->expected, comparison->type, sample * parts + part);
            least = isfinite(value) && value < least ? value : least;
            most = isfinite(value) && value > most ? value : most;
        }
    }
    if (least > most)
        return 0;
    comparison->tolerances[column * parts + part] =
        TOLERANCE * (rows_of(comparison) > 1 ? most - least : fabs(most));
    return fmax(most, -least);
}

bool comparison_init(struct comparison *comparison, const void *expected, enum rp_type type,
                     struct rp_layout layout, struct rp_error *error)
{
    const unsigned parts = parts_of(type);
    *comparison = (struct comparison){.expected = expected, .type = type, .layout = layout};
    comparison->tolerances = calloc(rp_max(layout.length * parts, 1), sizeof *comparison->tolerances);
    comparison->differs = calloc(rp_max(rows_of(comparison), 1), sizeof *comparison->differs);
    if (!comparison->tolerances || !comparison->differs)
        return rp_out_of_memory(error);
    double largest = 0;
    for (uint64_t column = 0; column < layout.length; column++)
        for (unsigned part = 0; part < parts; part++)
            largest = fmax(largest, measure_column(comparison, column, part));
    comparison->least_tolerance =
        ULPS * largest * (rp_type_info(type)->needs_double ? DBL_EPSILON : FLT_EPSILON);
    return true;
}

void comparison_destroy(struct comparison *comparison)
{
    free(comparison->tolerances);
    free(comparison->differs);
}

void comparison_add(struct comparison *comparison, const void *result, size_t offset, size_t size)
{
    const struct rp_layout layout = comparison->layout;
    const unsigned parts = parts_of(comparison->type), value_bytes = rp_type_size(comparison->type) / parts;
    for (uint64_t index = offset / value_bytes; index < (offset + size) / value_bytes; index++) {
        const double got = rp_value_at(result, comparison->type, index);
        const double wanted = rp_value_at(comparison->expected, comparison->type, index);
        if (fabs(got - wanted) <= comparison->least_tolerance || got == wanted ||
            (isnan(got) && isnan(wanted)))
            continue;
        const uint64_t sample = index / parts, run = sample / layout.inner;
        if (fabs(got - wanted) <= comparison->tolerances[run % layout.length * parts + index % parts])
            continue;
        bool *differs = &comparison->differs[run / layout.length * layout.inner + sample % layout.inner];
        comparison->differing += !*differs;
        *differs = true;
    }
}

bool comparison_finish(struct comparison *comparison)
{
    const bool alike = comparison->differing <= rows_of(comparison) / ROWS_PER_OUTLIER;
    if (comparison->differing)
        memset(comparison->differs, 0, rows_of(comparison) * sizeof *comparison->differs);
    comparison->differing = 0;
    return alike;
}
