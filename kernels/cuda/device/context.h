/* The CUDA device's parts, as they see each other. docs/cuda.md explains the whole. */
#pragma once

#include "kernels/cuda/base/blas.h"
#include "kernels/cuda/base/kernels.h"
#include "kernels/cuda/base/transform.h"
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
    uint64_t workspace_bytes; /* of each stream */
    unsigned stream_count;
    struct rp_cuda_stream *streams[]; /* options.streams in each group */
};

/* The tiers that have streams of their own are the light, the small and the heaviest. */
#define RP_CUDA_STREAM_GROUPS 3

static inline struct rp_cuda_stream **rp_cuda_streams_of(struct rp_cuda_device *device, enum rp_tier tier)
{
    const size_t group = tier == RP_TIER_HEAVIEST ? 2 : tier == RP_TIER_SMALL;
    return device->streams + group * device->options.streams;
}

/* For calls that have no way to fail: the next chunk will meet the same failure, and report it. */
static inline void rp_cuda_enter_regardless(const struct rp_cuda_device *device)
{
    struct rp_error ignored;
    rp_cuda_enter(device->options.index, &ignored);
}
