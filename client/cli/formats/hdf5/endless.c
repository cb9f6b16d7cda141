#include "client/cli/formats/hdf5/endless.h"

#include "common/util.h"

struct endless_slab endless_slab_of(hid_t space)
{
    struct endless_slab slab = {.axis = -1};
    if (H5Sget_select_type(space) == H5S_SEL_HYPERSLABS && H5Sis_regular_hyperslab(space) > 0 &&
        H5Sget_regular_hyperslab(space, slab.start, slab.stride, slab.count, slab.block) >= 0)
        for (int axis = 0; axis < H5Sget_simple_extent_ndims(space); axis++)
            if (slab.count[axis] == H5S_UNLIMITED || slab.block[axis] == H5S_UNLIMITED)
                slab.axis = axis;
    if (slab.axis >= 0 && slab.block[slab.axis] == H5S_UNLIMITED)
        slab.block[slab.axis] = slab.stride[slab.axis] = 1;
    if (slab.axis >= 0 && (!slab.block[slab.axis] || slab.stride[slab.axis] < slab.block[slab.axis]))
        slab.axis = -1;
    return slab;
}

hsize_t endless_count_slices(const struct endless_slab *slab, hid_t space)
{
    hsize_t extents[H5S_MAX_RANK] = {0};
    H5Sget_simple_extent_dims(space, extents, NULL);
    const int axis = slab->axis;
    const hsize_t span = extents[axis] - rp_min(extents[axis], slab->start[axis]);
    return span / slab->stride[axis] * slab->block[axis] +
           rp_min(span % slab->stride[axis], slab->block[axis]);
}

void endless_select_slices(hid_t space, struct endless_slab slab, hsize_t first_block, hsize_t slices)
{
    const int axis = slab.axis;
    slab.start[axis] += first_block * slab.stride[axis];
    slab.count[axis] = slices / slab.block[axis];
    H5Sselect_hyperslab(space, H5S_SELECT_SET, slab.start, slab.stride, slab.count, slab.block);
    slab.start[axis] += slab.count[axis] * slab.stride[axis];
    slab.count[axis] = 1;
    if ((slab.block[axis] = slices % slab.block[axis]))
        H5Sselect_hyperslab(space, H5S_SELECT_OR, slab.start, slab.stride, slab.count, slab.block);
}
