/* What is on each device now. A device has a lane for each tier that it sets room aside for. */
#pragma once

#include "daemon/engine/scheduling/device_set.h"

struct rp_lane {
    unsigned depth, count; /* how many chunks it may have, and has */
    double expected_ns;    /* the sum of their estimated costs */
    uint64_t moved_ns;     /* when one last ended, or the first began */
    bool gives_way;        /* to a starved chunk, by taking one of its own at a time */
};

static inline bool rp_lane_has_room(const struct rp_lane *lane)
{
    return lane->count < (lane->gives_way ? 1 : lane->depth);
}

struct rp_lanes {
    unsigned device_count;
    struct rp_lane each[RP_MAX_DEVICES][RP_TIER_COUNT];
};

/* The tier whose lane on this device takes a chunk of that one. */
static inline enum rp_tier rp_lane_tier(const struct rp_lanes *lanes, unsigned device, enum rp_tier tier)
{
    while (tier != RP_TIER_LIGHT && !lanes->each[device][tier].depth)
        tier = tier == RP_TIER_SMALL ? RP_TIER_LIGHT : tier - 1;
    return tier;
}

static inline struct rp_lane *rp_lane_for(struct rp_lanes *lanes, unsigned device, enum rp_tier tier)
{
    return &lanes->each[device][rp_lane_tier(lanes, device, tier)];
}
