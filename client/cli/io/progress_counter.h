/* How far the present piece of work has come. One thread works, and another may watch. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "common/util.h"

struct progress_counter {
    _Atomic(const char *) activity; /* a constant: "spooling" */
    _Atomic uint64_t began_ns;
    _Atomic uint64_t done, total; /* in bytes; a total of 0 is unknown */
    _Atomic bool is_estimate;     /* they only measure out work, so they give no rate */
};

/* Both take NULL, for work whose progress is not shown. This one returns the counter. */
static inline struct progress_counter *counter_start(struct progress_counter *counter, const char *activity,
                                                     uint64_t total)
{
    if (counter) {
        counter->done = 0;
        counter->is_estimate = false;
        counter->total = total;
        counter->began_ns = rp_now_ns();
        counter->activity = activity;
    }
    return counter;
}

static inline void counter_add(struct progress_counter *counter, uint64_t bytes)
{
    if (counter)
        counter->done += bytes;
}
