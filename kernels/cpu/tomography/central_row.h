/* Adds a view's row to the sinogram at the start of a store: see kernels/chain/tomography/centering.h. */
#pragma once

#include "kernels/chain/tomography/centering.h"
#include "kernels/cpu/tile/tile.h"

/* Of the view that lies `later` views after the part's own. */
static inline void keep_central_row(const struct rp_plane_part *part, size_t later,
                                    struct rp_sample_bins bins)
{
    const struct rp_scan *scan = part->stage->step->scan;
    const real *view = (const real *)part->in + later * scan->rows * scan->columns;
    float *row = (float *)part->store + (part->number + later) * bins.count;
    for (uint64_t bin = 0; bin < bins.count; bin++)
        row[bin] = rp_central_sample(scan, view, RP_DOUBLE_PRECISION, bin * bins.width, bins.width);
}
