#pragma once

#include "daemon/config.h"
#include "kernels/device.h"

/* Opens the configured device. Asked for "auto", it takes the GPU, or else the CPU, and logs why. */
struct rp_device *rp_device_open(const struct rp_config *config, struct rp_error *error);
