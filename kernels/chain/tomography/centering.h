/* Finds the column on which a scan's axis falls. A device gathers one row from each view, by
 * rp_central_sample, and the host searches that sinogram. */
#pragma once

#include "kernels/chain/tomography/scan.h"

enum { RP_CENTER_COLUMN, RP_CENTER_DOUBTFUL, RP_CENTER_REVERSED, RP_CENTER_COUNTS, RP_CENTER_VALUES };

#define RP_CENTRAL_ROWS 8

/* Opposite rays meet only at the source's height, on a line that a tilt turns. These are the rows about it,
 * and where their window begins: at the top of row 0 if that is 0. */
struct rp_central_rows {
    double top, count;
};

RP_ANY_PROCESSOR static inline struct rp_central_rows rp_central_rows(const struct rp_scan *scan,
                                                                      uint64_t column)
{
    const double rows = (double)scan->rows, count = fmin(rows, (double)RP_CENTRAL_ROWS),
                 offset = ((double)column - (double)(scan->columns - 1) / 2) * scan->across / scan->down,
                 middle = scan->middle + offset * scan->tilt_sin / scan->tilt_cos;
    const struct rp_central_rows window = {fmin(fmax(middle + 0.5 - count / 2, 0.0), rows - count), count};
    return window;
}

/* The mean of a view's finite samples in that window, over `width` columns from `first` on; or NaN. */
RP_ANY_PROCESSOR static inline float rp_central_sample(const struct rp_scan *scan, const void *view,
                                                       bool is_double, uint64_t first, uint64_t width)
{
    const struct rp_central_rows window = rp_central_rows(scan, first + width / 2);
    const double bottom = window.top + window.count;
    double sum = 0, weights = 0;
    for (uint64_t row = (uint64_t)window.top; (double)row < bottom && row < scan->rows; row++) {
        const double weight = fmin((double)row + 1, bottom) - fmax((double)row, window.top);
        for (uint64_t at = row * scan->columns + first, end = at + width; at < end; at++) {
            const double sample = is_double ? ((const double *)view)[at] : (double)((const float *)view)[at];
            sum += isfinite(sample) ? weight * sample : 0;
            weights += isfinite(sample) ? weight : 0;
        }
    }
    return (float)(sum / weights);
}

/* The sinogram, with room after it for the search to work in. */
uint64_t rp_sinogram_bytes(const struct rp_scan *scan);
uint64_t rp_centering_bytes(const struct rp_scan *scan);

/* Fails unless some views face one another. */
bool rp_check_opposite_views(const struct rp_geometry *geometry, struct rp_error *error);

/* `work` has rp_centering_bytes, and begins with the sinogram. The column is a coordinate, rounded to a
 * hundredth of a pixel, and the other values are 0 or 1. It takes some tens of milliseconds at most. */
void rp_find_center(const struct rp_geometry *geometry, void *work, double values[RP_CENTER_VALUES]);

/* fbp and fdk keep such a sinogram too, in coarse bins of columns. So they can notice mistakes without
 * reading the input again, even where the centre is given. */
struct rp_sample_bins {
    uint64_t count, width;
};

struct rp_sample_bins rp_sample_bins_of(const struct rp_scan *scan);

/* From that sample, which it overwrites, sets only RP_CENTER_REVERSED and RP_CENTER_COUNTS. It tries only the
 * columns next to the scan's centre, and so is brief. */
void rp_judge_sample(const struct rp_geometry *geometry, float *sample, double values[RP_CENTER_VALUES]);
