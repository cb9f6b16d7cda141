/* Small fused chunks. Each is one kernel that reads and writes the views themselves, and those of one program
 * that are waiting together share a launch. None waits for company. */
#pragma once

#include "kernels/cuda/device/context.h"

/* It launches on the device's streams for small chunks, which must outlive it. */
struct rp_cuda_batcher *rp_cuda_batcher_open(struct rp_cuda_device *device, struct rp_error *error);
void rp_cuda_batcher_close(struct rp_cuda_batcher *batcher);

/* The chunk is small and direct. */
void rp_cuda_batcher_submit(struct rp_cuda_batcher *batcher, struct rp_chunk *chunk);
