#pragma once

#include "daemon/engine/scheduling/device_set.h"

/* Opens the configured devices. Asked for "auto", it takes the GPU, or else the CPU, and logs why. Close them
 * after a failure too. */
bool rp_devices_open(struct rp_devices *devices, const struct rp_config *config, struct rp_error *error);
void rp_devices_close(struct rp_devices *devices);
