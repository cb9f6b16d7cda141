/* How far the present piece of work has come. One thread works, and another may watch. */
#pragma once

#include <stdatomic.h>

#include "common/util.h"

struct meter {
    _Atomic(const char *) activity; /* a constant: "spooling" */
    _Atomic uint64_t began_ns;
    _Atomic uint64_t done, total; /* in bytes; a total of 0 is unknown */
};

/* Both take NULL, where nobody watches. This one returns the meter. */
static inline struct meter *meter_start(struct meter *meter, const char *activity, uint64_t total)
{
    if (meter) {
        meter->done = 0;
        meter->total = total;
        meter->began_ns = rp_now_ns();
        meter->activity = activity;
    }
    return meter;
}

static inline void meter_add(struct meter *meter, uint64_t bytes)
{
    if (meter)
        meter->done += bytes;
}
