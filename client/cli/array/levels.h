/* A result as the integer levels that image viewers take. The picture's limits become the least level and
 * the greatest. */
#pragma once

#include "client/cli/array/format.h"

struct levels {
    enum rp_type from, to;
    bool log;
    double low, high; /* values */
    uint64_t clipped, not_numbers;
};

/* Reads the whole result, unless both limits are given. */
bool levels_find(struct levels *levels, const struct writer *writer, const struct file *samples,
                 struct rp_error *error);

/* Takes the nearest level. A value beyond a limit takes that limit's, and NaN takes 0. */
void levels_convert(struct levels *levels, void *to, const void *from, size_t count);

/* After the last conversion, tells the user what the levels stand for. */
void levels_remark(const struct levels *levels, struct writer *writer);
