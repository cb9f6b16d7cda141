/* A plan made ready on the GPU, and its way down the fused path or the general one. */
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/kernels.h"

struct rp_cuda_program {
    struct rp_program base;
    bool is_fused;
    struct rp_fusion fusion;
    struct rp_cuda_step steps[]; /* one for each of the plan's */
};

static inline const struct rp_cuda_program *rp_cuda_program_of(const struct rp_chunk *chunk)
{
    return RP_CONTAINER(chunk->program, const struct rp_cuda_program, base);
}

struct rp_cuda_program *rp_cuda_program_make(struct rp_cuda_device *device, const struct rp_plan *plan,
                                             struct rp_error *error);
void rp_cuda_program_free(struct rp_cuda_device *device, struct rp_cuda_program *program);

/* The GPU memory that a chunk needs while it runs. */
uint64_t rp_cuda_workspace_bytes(const struct rp_chunk *chunk);

/* Lays a chunk out in its workspace. Its input belongs at `data`. */
struct rp_cuda_rows rp_cuda_rows_of(const struct rp_chunk *chunk, void *workspace, cudaStream_t stream);

/* Queues the kernels, after which the result is at rows->data. */
bool rp_cuda_compute(const struct rp_cuda_program *program, struct rp_cuda_rows *rows,
                     struct rp_error *error);
