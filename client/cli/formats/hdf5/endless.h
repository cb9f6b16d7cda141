/* Selections that go on without end along one axis, as in a virtual dataset that grows. */
#pragma once

#include <hdf5.h>

struct endless_slab {
    int axis; /* negative if the selection is not such a one */
    hsize_t start[H5S_MAX_RANK], stride[H5S_MAX_RANK], count[H5S_MAX_RANK], block[H5S_MAX_RANK];
};

struct endless_slab endless_slab_of(hid_t space);

/* How many places on its axis it selects, within the extent of `space`. */
hsize_t endless_count_slices(const struct endless_slab *slab, hid_t space);

/* Selects so many of those places, from the start of one of its blocks. */
void endless_select_slices(hid_t space, struct endless_slab slab, hsize_t first_block, hsize_t slices);
