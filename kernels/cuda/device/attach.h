/* Another process's memory on this GPU, by CUDA IPC. The caller has entered the device. */
#pragma once

#include "kernels/cuda/device/context.h"

void *rp_cuda_attach(const struct rp_cuda_device *device, const struct rp_allocation *allocation,
                     uint64_t *size, struct rp_error *error);
void rp_cuda_detach(void *data);
