/* The exact median of any number of values, in flat memory. What outgrows a buffer goes to a spool, and the
 * middle value is then found a few bits at a time, in one pass for each few. */
#pragma once

#include "client/cli/io/file.h"

struct median;

/* With `single`, every value is exactly a float, which halves the spool and the passes. */
struct median *median_new(bool single);
void median_free(struct median *median);
void median_clear(struct median *median);

/* None may be NaN. */
bool median_add(struct median *median, const double *values, size_t count, struct rp_error *error);

/* As NumPy's: the mean of the middle two of an even count, and NaN of none. */
bool median_find(struct median *median, struct progress_counter *counter, double *value,
                 struct rp_error *error);

/* The bytes that median_find will add to its counter. */
uint64_t median_work(const struct median *median);
