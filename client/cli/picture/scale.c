#include "client/cli/picture/scale.h"

#include <math.h>

double scale_apply(const struct picture_options *options, double value)
{
    if (!options->log)
        return value;
    return value <= 0 ? -INFINITY : log10(value);
}

static long double end_of(const struct picture_options *options, struct value_limit limit,
                          long double automatic, long double extreme)
{
    if (limit.kind == LIMIT_GIVEN)
        return scale_apply(options, limit.value);
    return limit.kind == LIMIT_EXTREME ? extreme : automatic;
}

struct range scale_range(const struct picture_options *options, struct range automatic, struct range extremes)
{
    const struct range range = {end_of(options, options->low, automatic.from, extremes.from),
                                end_of(options, options->high, automatic.to, extremes.to)};
    if (range.from < range.to)
        return range;
    /* All the values lie beyond the one limit that was given. */
    if (options->low.kind == LIMIT_GIVEN)
        return (struct range){range.from, range_between((double)range.from, (double)range.from).to};
    return (struct range){range_between((double)range.to, (double)range.to).from, range.to};
}

struct ticks scale_ticks(const struct picture_options *options, struct range range, unsigned wanted,
                         bool whole)
{
    return options->log ? ticks_of_logarithms(range, wanted) : ticks_along(range, wanted, whole);
}
