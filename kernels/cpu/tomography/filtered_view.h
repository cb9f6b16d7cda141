/* How a filtered view lies in the store of fbp and fdk. */
#pragma once

#include "kernels/chain/tomography/ramp.h"
#include "kernels/cpu/tile/tile.h"

/* A filtered view lies within a border of zeros, so that reading it needs no test: a row above it and a
 * column before it, and past it as much as a vector of any variant may read. */
#define BORDER_BELOW 6
#define BORDER_AFTER 17

struct bordered_view {
    struct rp_detector_rows rows; /* of the detector */
    size_t columns;               /* filtered ones */
    size_t pitch, values;         /* with the border */
};

static inline struct bordered_view bordered_view_of(const struct rp_scan *scan)
{
    struct bordered_view view = {rp_rows_seen(scan), rp_filtered_columns(scan)};
    /* An odd count of cache lines, so that the rows of a column do not evict each other. */
    const size_t line = RP_CPU_ALIGNMENT / sizeof(real);
    view.pitch = (rp_divide_up(1 + view.columns + BORDER_AFTER, line) | 1) * line;
    view.values = (1 + view.rows.count + BORDER_BELOW) * view.pitch;
    return view;
}
