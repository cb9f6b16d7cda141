/* Stores on the GPU. They count against the budget as tables do. */
#pragma once

#include "kernels/cuda/device/program.h"

uint64_t rp_cuda_store_bytes(const struct rp_plan *plan);

struct rp_cuda_store *rp_cuda_store_open(struct rp_cuda_device *device, const struct rp_plan *plan,
                                         const void *setup, struct rp_error *error);
void rp_cuda_store_close(struct rp_cuda_device *device, struct rp_cuda_store *store);
bool rp_cuda_store_read_sample(struct rp_cuda_device *device, const struct rp_cuda_store *store, void *to,
                               struct rp_error *error);
