/* Arrays in a GPU's memory. The allocation that holds one becomes a region when a job first uses it, and
 * stays one for later jobs, until it is found to have been freed or its room is needed. */
#pragma once

#include "client/lib/memory/driver.h"
#include "client/lib/memory/region.h"

/* Asks the driver about an address, and opens the driver on first use. */
bool rp_gpu_region_locate(struct rp_client_regions *regions, const void *address,
                          struct rp_pointer_info *where, struct rp_error *error);

/* The region of the allocation that holds an address on a GPU, with one more user. */
struct rp_client_region *rp_gpu_region_acquire(struct rp_client_regions *regions, const void *address,
                                               const struct rp_pointer_info *where, struct rp_error *error);

/* Discards those that no job uses. */
void rp_gpu_regions_release_idle(struct rp_client_regions *regions);
