#include "client/cli/load/histogram.h"

#include <math.h>

#include "common/util.h"

enum { OCTAVE = 1 << HISTOGRAM_DIGIT_BITS }; /* buckets from one power of two to the next */

static unsigned bucket_of(uint64_t ns)
{
    const unsigned dropped_bits = 63 - HISTOGRAM_DIGIT_BITS - __builtin_clzll(ns | OCTAVE);
    return dropped_bits * OCTAVE + (unsigned)(ns >> dropped_bits);
}

static uint64_t last_in(unsigned bucket)
{
    const unsigned dropped_bits = bucket < OCTAVE ? 0 : bucket / OCTAVE - 1;
    return ((uint64_t)(bucket - dropped_bits * OCTAVE + 1) << dropped_bits) - 1;
}

void histogram_add(struct histogram *histogram, uint64_t ns)
{
    histogram->count++;
    histogram->sum_ns += ns;
    histogram->longest_ns = rp_max(histogram->longest_ns, ns);
    histogram->buckets[bucket_of(ns)]++;
}

uint64_t histogram_quantile(const struct histogram *histogram, double fraction)
{
    const uint64_t rank = (uint64_t)ceil(fraction * (double)histogram->count);
    unsigned bucket = 0;
    for (uint64_t seen = histogram->buckets[0]; seen < rank;)
        seen += histogram->buckets[++bucket];
    return rp_min(last_in(bucket), histogram->longest_ns);
}
