/* A plan made ready on the GPU, and its way down the fused path or the general one. */
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/kernels.h"

struct rp_cuda_program {
    struct rp_program base;
    uint64_t chunk_rows;
    bool is_fused;
    bool is_one_kernel; /* fused, with no streamed operand to load first */
    struct rp_fusion fusion;
    struct rp_cuda_step steps[]; /* one for each of the plan's */
};

static inline const struct rp_cuda_program *rp_cuda_program_of(const struct rp_chunk *chunk)
{
    return RP_CONTAINER(chunk->program, const struct rp_cuda_program, base);
}

/* One kernel reads the client's memory and writes it: the chunk has no copies, and no workspace. */
static inline bool rp_cuda_is_direct(const struct rp_chunk *chunk)
{
    return chunk->input.resident && chunk->result.resident && rp_cuda_program_of(chunk)->is_one_kernel;
}

bool rp_cuda_is_one_kernel(const struct rp_cuda_device *device, const struct rp_plan *plan);

struct rp_cuda_program *rp_cuda_program_make(struct rp_cuda_device *device, const struct rp_plan *plan,
                                             uint64_t chunk_rows, struct rp_error *error);
void rp_cuda_program_free(struct rp_cuda_device *device, struct rp_cuda_program *program);

/* The bytes that `count` rows need: in each of their two buffers, and as a work area. */
struct rp_cuda_needs {
    uint64_t rows, work;
};

struct rp_cuda_needs rp_cuda_needs_of(const struct rp_cuda_program *program, uint64_t count);

/* Queues the kernels, after which the result is at rows->data. */
bool rp_cuda_compute(const struct rp_cuda_program *program, struct rp_cuda_rows *rows,
                     struct rp_error *error);
