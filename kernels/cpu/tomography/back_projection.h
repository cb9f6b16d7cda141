/* Adds filtered views to a volume, a block of voxels at a time. */
#pragma once

#include "kernels/cpu/tomography/voxel_block.h"

struct rp_back_projection {
    const struct rp_scan *scan;
    struct bordered_view layout;
    const real *views; /* end to end */
    const struct rp_view_angle *angles;
    size_t view_count;
    real *volume;
    bool is_first; /* so the volume holds nothing yet */
    size_t first_slice, slices;
};

#define rp_back_project PER_VARIANT(rp_back_project)
#define rp_back_project_work_bytes PER_VARIANT(rp_back_project_work_bytes)

uint64_t rp_back_project_work_bytes(void);

/* For the block whose corner is at row `top` and column `left` of those slices. */
void rp_back_project(const struct rp_back_projection *task, size_t top, size_t left, void *work);
