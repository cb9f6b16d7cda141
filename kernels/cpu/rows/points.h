/* linfit with an operand: the line through any points, with any weights. */
#pragma once

#include "kernels/cpu/tile/tile.h"

#define rp_points_room PER_VARIANT(rp_points_room)
#define rp_fit_points PER_VARIANT(rp_fit_points)

/* The vectors that it needs in a tile's buffers. */
size_t rp_points_room(const struct rp_step *step);
void rp_fit_points(const struct rp_step *step, struct rp_tile *tile);
