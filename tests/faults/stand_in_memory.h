#pragma once

#include "kernels/device.h"

/* Lets a CPU device attach the allocations of stand_in_driver.c, as a GPU does real ones. */
void add_stand_in_memory(struct rp_device_ops *ops);
