/* The picture of `explain`: one row or plane after every step, in reading order. */
#pragma once

#include "client/cli/array/format.h"

bool steps_draw(const rowpipe_inspection *inspection, const char *chain, const char *caption,
                const struct picture_options *options, const struct sink *sink, struct rp_error *error);
