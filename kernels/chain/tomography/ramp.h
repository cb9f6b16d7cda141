/* The filter of fbp and fdk. A weighted row is padded with rp_ramp_padded, transformed, multiplied by the
 * response, and transformed back. The filtered row is then the first rp_filtered_columns of that. As the
 * response is real and even, two rows may go through one complex transform. */
#pragma once

#include "kernels/chain/tomography/scan.h"

RP_ANY_PROCESSOR static inline uint64_t rp_filtered_columns(const struct rp_scan *scan)
{
    return scan->columns + 2 * scan->margin;
}

/* The least length at which nothing wraps round, and the power of two from there on. */
static inline uint64_t rp_ramp_least_length(const struct rp_scan *scan)
{
    return 2 * (scan->columns + scan->margin + scan->columns / 2);
}

uint64_t rp_ramp_length(const struct rp_scan *scan);

/* Sample j of a padded row is `factor` times the row's `column`. */
struct rp_padding {
    uint64_t column;
    double factor;
};

/* The row begins after its margin. What fades out before its start wraps round to the end. */
RP_ANY_PROCESSOR static inline struct rp_padding rp_ramp_padded(const struct rp_scan *scan, uint64_t length,
                                                                uint64_t j)
{
    const uint64_t at = (j + length - scan->margin) % length, last = scan->columns - 1;
    const bool is_before = length - at <= scan->taper;
    const double beyond = (double)(is_before   ? length - at
                                   : at > last ? at - last
                                               : 0),
                 reach = (double)scan->taper + 1;
    const struct rp_padding padding = {is_before   ? 0
                                       : at > last ? last
                                                   : at,
                                       rp_smooth_rise(reach - beyond, reach)};
    return padding;
}

/* Fills bins 0 to length / 2, for a length that is a multiple of 4. They include the detector's pitch, but
 * not the 1 / length that the inverse transform needs. */
void rp_ramp_response(const struct rp_scan *scan, uint64_t length, double *response);
