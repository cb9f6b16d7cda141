/* A block of voxels, and where it falls on each view of a batch. Its sums stay in the first-level cache for
 * the whole batch. A vector is a patch of one slice, 4 x 4 voxels at most.
 *
 * Lengths here are in detector columns. Single precision has too few digits for a place on a large detector,
 * so voxels count from their block's middle, and rows and columns from a sample near where that falls. */
#pragma once

#include "kernels/cpu/tomography/filtered_view.h"

/* A block is so many voxels square, in the slices of one unit of a fold. */
#define BLOCK_SIDE 16

enum {
    PATCH_WIDTH = RP_LANES >= 8   ? 4
                  : RP_LANES >= 2 ? 2
                                  : 1,
    PATCH_HEIGHT = RP_LANES / PATCH_WIDTH,
    PATCHES_ACROSS = BLOCK_SIDE / PATCH_WIDTH,
    PATCHES = BLOCK_SIDE * BLOCK_SIDE / RP_LANES,
    SLICE_VECTORS = RP_FOLD_SLICES / RP_LANES,
};

/* One slice of a patch may straddle this many of a view's rows, and all its slices that many. */
#define MOST_STRADDLED (BORDER_BELOW - 2)
#define MOST_LINES 96

#if defined(INTRINSIC) && VECTOR_BYTES >= 32
#define CAN_PERMUTE 1
#else
#define CAN_PERMUTE 0
#endif

enum method {
    BY_SLICES,  /* each slice reads its own row */
    BY_LINES,   /* a patch's slices share their columns, so each row is interpolated across once */
    BY_WINDOWS, /* they do not, since the axis is tilted */
    BY_SAMPLES, /* a patch falls too far apart for one load */
};

/* A view's rows, or its columns, from the corner of its border. A voxel falls on
 * axis + gain * (t * per_t + of_slices + of_slice[k]), where t is its distance across the beam. */
struct projection {
    union {
        vec vectors[SLICE_VECTORS];
        real each[RP_FOLD_SLICES];
    } of_slice;
    double axis, per_t, of_slices;
    real last;  /* the first zero past the view */
    real reach; /* how far a patch's voxels may fall from its centre */
};

/* A function of a voxel's place in its block. */
struct linear {
    real at_middle, per_x, per_y;
};

/* In one view, a voxel falls on origin + gain * (offset + of_slice[k]). The origin is a whole number. */
struct shadow_along {
    struct linear offset;
    real origin;
};

/* Where a block falls on one view. The gain, or magnification over that at the axis, is 1 / depth. */
struct shadow {
    struct shadow_along row, column;
    struct linear depth;
};

struct block {
    vec sums[PATCHES][RP_FOLD_SLICES];
    vec x[PATCHES], y[PATCHES];
    vec center_x[PATCHES / LANES], center_y[PATCHES / LANES]; /* a lane for each patch */
    struct projection row, column;
    struct shadow shadows[RP_MOST_BATCH_VIEWS];
    double middle_x, middle_y; /* from the axis */
    double inverse_sod;
    size_t slices, pitch;
    int straddled;
    enum method method;
};

/* The row or column at a position, kept within the view and its border. */
INLINE size_t sample_near(const struct projection *projection, real position)
{
    return position > 0 ? (size_t)(position < projection->last ? position : projection->last) : 0;
}
