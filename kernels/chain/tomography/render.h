/* The geometry of render. Each pixel has a ray, and all rays are parallel. A ray takes `depth` samples, one
 * voxel apart, by trilinear interpolation.
 *
 * A device keeps the volume within a border of zeros, one voxel thick. Positions are (slice, row, column),
 * counted from the border's corner, so a sample is 0 unless each lies strictly between 0 and the side plus 1.
 */
#pragma once

#include <float.h>
#include <math.h>

#include "common/span.h"

#define RP_MAX_PICTURE_SIDE 16384
#define RP_MAX_AZIMUTHS 10000
/* In all of a job's pictures. A turn of 360 views of 2,048^3 voxels, at a size of 2,048, has half as many. */
#define RP_MAX_RAY_SAMPLES 1e13

enum rp_render_mode { RP_RENDER_MAX, RP_RENDER_SUM, RP_RENDER_BLEND };

struct rp_render {
    enum rp_render_mode mode;
    int sides[3]; /* of the volume, without its border */
    int size, depth;
    uint64_t views;
    double azimuth, azimuth_step, elevation; /* in degrees */
    double low, high, opacity;
    bool finds_high; /* it is the largest finite voxel, which the step's one fold finds */
};

/* A store's setup is one of these for each view. */
struct rp_camera {
    double corner[3];         /* the first sample of the first pixel */
    double down[3], right[3]; /* from pixel to pixel */
    double ahead[3];          /* from sample to sample */
};

/* Where a pixel's ray has its first sample. */
static inline RP_ANY_PROCESSOR double rp_ray_start(const struct rp_camera *camera, int axis, double row,
                                                   double column)
{
    return camera->corner[axis] + row * camera->down[axis] + column * camera->right[axis];
}

/* Rays of neighbouring pixels, which advance together. */
struct rp_ray_bundle {
    int top, left, height, width;
};

struct rp_sample_range {
    int first, end;
};

/* Outside this range, all the bundle's samples are 0. It clips the middle ray to a box that has grown by the
 * bundle's reach. */
static inline RP_ANY_PROCESSOR struct rp_sample_range
rp_clip_rays(const struct rp_render *render, const struct rp_camera *camera, struct rp_ray_bundle rays)
{
    const double half_height = (rays.height - 1) / 2.0, half_width = (rays.width - 1) / 2.0;
    double first = 0, last = render->depth - 1;
    for (int axis = 0; axis < 3; axis++) {
        const double middle = (render->sides[axis] + 1) / 2.0, ahead = camera->ahead[axis],
                     reach = middle + half_height * fabs(camera->down[axis]) +
                             half_width * fabs(camera->right[axis]),
                     gap =
                         middle - rp_ray_start(camera, axis, rays.top + half_height, rays.left + half_width),
                     toward = ahead < 0 ? -gap : gap, speed = fmax(fabs(ahead), 1e-12);
        first = fmax(first, ceil((toward - reach) / speed));
        last = fmin(last, floor((toward + reach) / speed));
    }
    struct rp_sample_range range = {0, 0};
    if (first <= last) {
        range.first = (int)first;
        range.end = (int)last + 1;
    }
    return range;
}

/* A blend's level is (value - low) times this. It is 0 where the precision cannot tell `high` from `low`. */
static inline RP_ANY_PROCESSOR double rp_level_scale(double low, double high, bool is_double)
{
    return fabs(high - low) < (is_double ? DBL_MIN : FLT_MIN) ? 0 : 1 / (high - low);
}
