/* The geometry of fbp and fdk, which docs/tomography.md draws. The planner resolves a step's options into a
 * scan. Its angles may be an operand, so each job completes it as a geometry, which is its store's setup.
 *
 * Lengths are in the unit of `pixel`, on a detector that has been moved to the axis. Rows and columns are
 * indices, counted in the planes that the step is given. For each view, a device:
 *
 *  1. replaces samples that are not finite, as absorb does: linearly between the nearest finite ones of
 *     their row, held at its ends, and 0 where it has none;
 *  2. multiplies each by rp_ray_weight, and by the cosine of the angle between its ray and the central one;
 *  3. filters each row, as ramp.h describes;
 *  4. adds to each voxel gain^2 times the filtered view at rp_voxel_hit, read bilinearly, with zeros
 *     all round. */
#pragma once

#include <math.h>

#include "common/error.h"
#include "common/span.h"

#define RP_MAX_DETECTOR_SIDE 16384
#define RP_MAX_VOLUME_SIDE 32768
#define RP_MAX_VIEWS 100000
/* The slices in one unit of a fold: see gather.h. */
#define RP_FOLD_SLICES 16
#define RP_MOST_BATCH_VIEWS 64

enum rp_ramp_window { RP_RAMP_PLAIN, RP_RAMP_SHEPP_LOGAN, RP_RAMP_COSINE, RP_RAMP_HAMMING, RP_RAMP_HANN };

struct rp_scan {
    uint64_t views, rows, columns;    /* a sinogram has one row */
    double arc;                       /* in degrees; 0 if the angles are an operand */
    double across, down;              /* the detector's pitches */
    double inverse_sod;               /* 0 for a parallel beam */
    double column_start, column_step; /* the coordinates in which users give the centre */
    double center;                    /* the column on which the axis falls */
    double middle;                    /* the row at the source's height */
    double tilt_cos, tilt_sin;
    bool is_displaced;

    enum rp_ramp_window window;
    uint64_t taper;  /* a row's end samples fade out over so many more columns; 0 for pad=zero */
    uint64_t margin; /* a filtered row has so many more columns at each side */

    uint64_t size;                /* a slice is size x size */
    double voxel, thickness;      /* a voxel's width, and its height */
    uint64_t all_slices;          /* of the whole volume */
    uint64_t first_slice, slices; /* those to make */
    bool is_masked;
};

struct rp_view_angle {
    double degrees, cos, sin;
    double share;  /* of the circle, in radians; halved where a cone's full turn sees each ray twice */
    double turned; /* in a short scan, radians since the lowest angle */
};

/* The scan's views follow it in memory. */
struct rp_geometry {
    struct rp_scan scan;
    double short_arc; /* in radians, where a cone's views leave a gap and get Parker's weights; or 0 */
};

RP_ANY_PROCESSOR static inline const struct rp_view_angle *
rp_geometry_views(const struct rp_geometry *geometry)
{
    return (const struct rp_view_angle *)(geometry + 1);
}

static inline uint64_t rp_geometry_bytes(const struct rp_scan *scan)
{
    return sizeof(struct rp_geometry) + scan->views * sizeof(struct rp_view_angle);
}

/* `angles` is in degrees, or NULL if the scan has an arc. An error continues "step 3 (fdk ...) ...". */
bool rp_geometry_make(const struct rp_scan *scan, const double *angles, struct rp_geometry *geometry,
                      struct rp_error *error);

/* The detector's rows that the scan's slices read. Others need not be filtered. The count may be 0. */
struct rp_detector_rows {
    uint64_t first, count;
};

struct rp_detector_rows rp_rows_seen(const struct rp_scan *scan);

/* Whether slice k of the whole volume reads row k alone, so that nothing is interpolated down a view. */
static inline bool rp_rows_are_slices(const struct rp_scan *scan)
{
    return scan->tilt_sin == 0 && scan->tilt_cos > 0 && scan->all_slices == scan->rows &&
           (scan->rows == 1 ? scan->inverse_sod == 0 || scan->middle == 0
                            : scan->inverse_sod == 0 && scan->thickness == scan->down);
}

/* Devices count a voxel's place on a view from that of a voxel in the same block. If voxels span so many
 * pixels, single precision has too few digits even for that, and places are found in double. */
static inline bool rp_voxels_are_wide(const struct rp_scan *scan)
{
    const double most_pixels = 24, upright = fabs(scan->tilt_cos), lean = fabs(scan->tilt_sin);
    return fmax(scan->voxel * upright, scan->thickness * lean) > most_pixels * scan->across ||
           (!rp_rows_are_slices(scan) &&
            fmax(scan->thickness * upright, scan->voxel * lean) > most_pixels * scan->down);
}

/* From 0 to 1 as x goes from 0 to `width`. */
RP_ANY_PROCESSOR static inline double rp_smooth_rise(double x, double width)
{
    const double root = sin(M_PI / 2 * fmin(fmax(x / fmax(width, 1e-12), 0.0), 1.0));
    return root * root;
}

/* The weights of the rays on one line add up to the views' share. A short scan's are Parker's (1982). */
RP_ANY_PROCESSOR static inline double rp_ray_weight(const struct rp_geometry *geometry,
                                                    const struct rp_view_angle *view, double column)
{
    const struct rp_scan *scan = &geometry->scan;
    const double left = scan->center, right = (double)scan->columns - 1 - left;
    if (scan->is_displaced) {
        const double overlap = fmin(left, right), inward = left < right ? column - left : left - column;
        return view->share * rp_smooth_rise(overlap + inward, 2 * overlap);
    }
    if (geometry->short_arc == 0)
        return view->share;
    const double fan = atan((column - left) * scan->across * scan->inverse_sod),
                 spare = (geometry->short_arc - M_PI) / 2;
    return view->share * rp_smooth_rise(view->turned, 2 * (spare + fan)) *
           rp_smooth_rise(geometry->short_arc - view->turned, 2 * (spare - fan));
}

/* Voxel [k][i][j] of the slices to make lies at x(j), y(i), z(k). */
RP_ANY_PROCESSOR static inline double rp_voxel_x(const struct rp_scan *scan, double j)
{
    return (j - (double)(scan->size - 1) / 2) * scan->voxel;
}

RP_ANY_PROCESSOR static inline double rp_voxel_y(const struct rp_scan *scan, double i)
{
    return -rp_voxel_x(scan, i);
}

RP_ANY_PROCESSOR static inline double rp_voxel_z(const struct rp_scan *scan, double k)
{
    return (scan->middle - (double)(scan->rows - 1) / 2) * scan->down +
           ((double)(scan->all_slices - 1) / 2 - (double)scan->first_slice - k) * scan->thickness;
}

/* Whether it is 0 in every slice. No voxel's centre lies on the circle, so rounding cannot decide this. */
RP_ANY_PROCESSOR static inline bool rp_voxel_is_masked(const struct rp_scan *scan, int64_t i, int64_t j)
{
    const int64_t size = (int64_t)scan->size, y = 2 * i + 1 - size, x = 2 * j + 1 - size;
    return scan->is_masked && x * x + y * y > size * size;
}

/* How far from the axis an unmasked voxel may lie. The planner keeps that short of the source. */
static inline double rp_volume_radius(const struct rp_scan *scan)
{
    const double corner = M_SQRT2 * (double)(scan->size - 1), circle = (double)scan->size;
    return (scan->is_masked ? fmin(corner, circle) : corner) / 2 * scan->voxel;
}

/* Where a point falls on a filtered view, whose columns count from the start of its margin. */
struct rp_hit {
    double row, column, gain;
};

RP_ANY_PROCESSOR static inline struct rp_hit
rp_voxel_hit(const struct rp_scan *scan, const struct rp_view_angle *view, double x, double y, double z)
{
    const double gain = 1 / (1 + (y * view->cos - x * view->sin) * scan->inverse_sod),
                 t = x * view->cos + y * view->sin;
    const struct rp_hit hit = {
        scan->middle - gain * (z * scan->tilt_cos - t * scan->tilt_sin) / scan->down,
        scan->center + (double)scan->margin + gain * (t * scan->tilt_cos + z * scan->tilt_sin) / scan->across,
        gain,
    };
    return hit;
}
