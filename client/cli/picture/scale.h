/* The scale of a panel's values, be it a line's height or a map's colours: even or logarithmic, between
 * limits. */
#pragma once

#include "client/cli/array/picture_options.h"
#include "client/cli/picture/ticks.h"

/* Where a value lies on the scale. On a logarithmic one, those of 0 or less lie at minus infinity. */
double scale_apply(const struct picture_options *options, double value);

/* The user's limits, or else the ends of `automatic`. All but the limits are on the scale already. */
struct range scale_range(const struct picture_options *options, struct range automatic,
                         struct range extremes);

/* As ticks_along. */
struct ticks scale_ticks(const struct picture_options *options, struct range range, unsigned wanted,
                         bool whole);
