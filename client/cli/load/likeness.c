#include "client/cli/load/likeness.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "common/value.h"

#define SLACK 1e-3 /* of a column's range */
#define ROWS_PER_EXCUSE 1000

/* A column may hold nothing but rounding, as the first of a spectrum does after `dc`. So each is allowed this
 * many last places of the result's largest value. */
#define LAST_PLACES 8

static unsigned parts_of(enum rp_type type)
{
    return rp_type_is_complex(type) ? 2 : 1;
}

static uint64_t rows_of(const struct likeness *likeness)
{
    return likeness->layout.outer * likeness->layout.inner;
}

/* Returns the largest size of a finite value. A lone row has no range, so its own size stands in. */
static double measure_column(struct likeness *likeness, uint64_t column, unsigned part)
{
    const struct rp_layout layout = likeness->layout;
    const unsigned parts = parts_of(likeness->type);
    double least = INFINITY, most = -INFINITY;
    for (uint64_t outer = 0; outer < layout.outer; outer++) {
        for (uint64_t inner = 0; inner < layout.inner; inner++) {
            const uint64_t sample = (outer * layout.length + column) * layout.inner + inner;
            const double value = rp_value_at(likeness->expected, likeness->type, sample * parts + part);
            least = isfinite(value) && value < least ? value : least;
            most = isfinite(value) && value > most ? value : most;
        }
    }
    if (least > most)
        return 0;
    likeness->slacks[column * parts + part] = SLACK * (rows_of(likeness) > 1 ? most - least : fabs(most));
    return fmax(most, -least);
}

bool likeness_init(struct likeness *likeness, const void *expected, enum rp_type type,
                   struct rp_layout layout, struct rp_error *error)
{
    const unsigned parts = parts_of(type);
    *likeness = (struct likeness){.expected = expected, .type = type, .layout = layout};
    likeness->slacks = calloc(rp_max(layout.length * parts, 1), sizeof *likeness->slacks);
    likeness->differs = calloc(rp_max(rows_of(likeness), 1), sizeof *likeness->differs);
    if (!likeness->slacks || !likeness->differs)
        return rp_out_of_memory(error);
    double largest = 0;
    for (uint64_t column = 0; column < layout.length; column++)
        for (unsigned part = 0; part < parts; part++)
            largest = fmax(largest, measure_column(likeness, column, part));
    likeness->least_slack =
        LAST_PLACES * largest * (rp_type_info(type)->needs_double ? DBL_EPSILON : FLT_EPSILON);
    return true;
}

void likeness_destroy(struct likeness *likeness)
{
    free(likeness->slacks);
    free(likeness->differs);
}

void likeness_add(struct likeness *likeness, const void *result, size_t offset, size_t size)
{
    const struct rp_layout layout = likeness->layout;
    const unsigned parts = parts_of(likeness->type), value_bytes = rp_type_size(likeness->type) / parts;
    for (uint64_t index = offset / value_bytes; index < (offset + size) / value_bytes; index++) {
        const double got = rp_value_at(result, likeness->type, index);
        const double wanted = rp_value_at(likeness->expected, likeness->type, index);
        if (fabs(got - wanted) <= likeness->least_slack || got == wanted || (isnan(got) && isnan(wanted)))
            continue;
        const uint64_t sample = index / parts, run = sample / layout.inner;
        if (fabs(got - wanted) <= likeness->slacks[run % layout.length * parts + index % parts])
            continue;
        bool *differs = &likeness->differs[run / layout.length * layout.inner + sample % layout.inner];
        likeness->differing += !*differs;
        *differs = true;
    }
}

bool likeness_conclude(struct likeness *likeness)
{
    const bool alike = likeness->differing <= rows_of(likeness) / ROWS_PER_EXCUSE;
    if (likeness->differing)
        memset(likeness->differs, 0, rows_of(likeness) * sizeof *likeness->differs);
    likeness->differing = 0;
    return alike;
}
