/* The module's one export. */
#pragma once

#include "kernels/device.h"

__attribute__((visibility("default"))) rp_cuda_open_function rp_cuda_open;
