/* The CUDA device's parts, as they see each other. docs/cuda.md explains the whole. */
#pragma once

#include "kernels/cuda/blas.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/transform.h"
#include "kernels/device.h"

struct rp_cuda_device {
    struct rp_device base;
    struct rp_cuda_options options;
    cudaUUID_t uuid;
    struct rp_cuda_gpu gpu;
    struct rp_cuda_memory memory;
    struct rp_cuda_transforms transforms;
    struct rp_cuda_blas *blas;
    cudaStream_t tables; /* carries programs' tables and shared operands, apart from the chunks */
    struct rp_cuda_buffer first_table;

    struct rp_cuda_batcher *batcher;
    pthread_mutex_t choosing; /* held while a chunk is given its stream */
    unsigned stream_count;
    struct rp_cuda_stream *streams[]; /* options.streams for large chunks, then as many for small ones */
};

/* For calls that have no way to fail: the next chunk will meet the same failure, and report it. */
static inline void rp_cuda_enter_regardless(const struct rp_cuda_device *device)
{
    struct rp_error ignored;
    rp_cuda_enter(device->options.index, &ignored);
}
