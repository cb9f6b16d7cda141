/* Counts durations in fixed memory, in buckets under 1% wide. Zeroed, it is empty. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_DIGIT_BITS = 7 }; /* kept after a duration's leading 1 */

struct histogram {
    uint64_t count, sum_ns, longest_ns;
    uint64_t buckets[(65 - HISTOGRAM_DIGIT_BITS) << HISTOGRAM_DIGIT_BITS];
};

void histogram_add(struct histogram *histogram, uint64_t ns);

/* The duration that this fraction of all did not exceed, rounded up to its bucket's end. 0 if there are none.
 */
uint64_t histogram_quantile(const struct histogram *histogram, double fraction);
