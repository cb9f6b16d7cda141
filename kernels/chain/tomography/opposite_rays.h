/* Where a scan has measured a line again, from the other side. */
#pragma once

#include "kernels/chain/tomography/scan.h"

struct rp_direction {
    double degrees; /* from 0 up to 360 */
    uint64_t view;
};

/* A scan's distinct directions, in rising order. */
struct rp_circle {
    struct rp_direction *each;
    uint64_t count;
    uint64_t gap_after; /* the one after which the views leave an open arc; or `count` */
    double reach;       /* so many degrees into that arc, they may be extrapolated */
};

/* `room` has a direction for each view. */
struct rp_circle rp_circle_of(const struct rp_geometry *geometry, struct rp_direction *room);

/* The view from some direction is (1 - share) * one + share * other. */
struct rp_blend {
    uint64_t one, other;
    double share;
};

/* False if no view lies near. `hint` speeds up a series of like directions, and starts as 0. */
bool rp_blend_at(const struct rp_circle *circle, double degrees, uint64_t *hint, struct rp_blend *blend);
