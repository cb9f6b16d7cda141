/* What is on each device now. A device has one lane, and a second for small chunks if it sets room aside for
 * them. */
#pragma once

#include "daemon/engine/scheduling/device_set.h"

struct rp_lane {
    unsigned depth, count; /* how many chunks it may have, and has */
    double expected_ns;    /* the sum of their estimated costs */
    uint64_t moved_ns;     /* when one last ended, or the first began */
};

struct rp_lanes {
    unsigned device_count;
    struct rp_lane each[RP_MAX_DEVICES][2]; /* by device, then by whether it is for small chunks */
};

static inline struct rp_lane *rp_lane_for(struct rp_lanes *lanes, unsigned device, bool small)
{
    return &lanes->each[device][small && lanes->each[device][true].depth];
}
