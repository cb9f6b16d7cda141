/* Weights and filters the rows of a view, for fbp and fdk. */
#pragma once

#include "kernels/chain/tomography/ramp.h"
#include "kernels/cpu/tile/tile.h"

/* The filter is real, so a tile has rows in its imaginary parts too. */
#define RAMP_TILE_ROWS (2 * LANES)

#define rp_ramp_prepare PER_VARIANT(rp_ramp_prepare)
#define rp_ramp_work_bytes PER_VARIANT(rp_ramp_work_bytes)
#define rp_ramp_filter PER_VARIANT(rp_ramp_filter)

void rp_ramp_prepare(struct rp_cpu_program *program, struct rp_stage *stage);
uint64_t rp_ramp_work_bytes(const struct rp_scan *scan);

/* Takes up to a tile of rows of the view that the part adds, and writes them `pitch` apart. Of a sinogram, it
 * takes that row of up to LANES `views` instead. Those have no imaginary parts, so their bits do not depend
 * on which of them come together. */
void rp_ramp_filter(const struct rp_plane_part *part, struct rp_detector_rows rows, size_t views, real *to,
                    size_t pitch);
