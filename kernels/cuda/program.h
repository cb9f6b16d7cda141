/* A plan made ready on the GPU, and its way down the fused path or the general one. */
#pragma once

#include "kernels/cuda/device.h"
#include "kernels/cuda/kernels.h"

struct rp_cuda_program {
    struct rp_program base;
    uint64_t chunk_rows;
    struct rp_reservation workspace; /* for one row */
    bool is_fused;
    bool is_one_kernel; /* fused, with no streamed operand to load first */
    struct rp_fusion fusion;
    struct rp_cuda_step steps[]; /* one for each of the plan's */
};

static inline const struct rp_cuda_program *rp_cuda_program_of(const struct rp_chunk *chunk)
{
    return RP_CONTAINER(chunk->program, const struct rp_cuda_program, base);
}

/* A kernel's writes to the host slow the uploads more than a copy engine's do. Up to this size, that costs
 * less than starting a copy. */
#define RP_CUDA_MOST_WRITTEN_BYTES (512 * RP_KIB)

/* The fused kernel writes the result's view, so there is no download. */
static inline bool rp_cuda_writes_directly(const struct rp_chunk *chunk)
{
    const struct rp_cuda_program *program = rp_cuda_program_of(chunk);
    const uint64_t bytes = chunk->count * chunk->result.span.length * sizeof(float);
    const bool is_short = chunk->small || (program->fusion.fit && bytes <= RP_CUDA_MOST_WRITTEN_BYTES);
    return program->is_one_kernel && (chunk->result.resident || (chunk->result.pinned && is_short));
}

/* It reads the input's view too: the chunk has no copies, and no workspace. */
static inline bool rp_cuda_is_direct(const struct rp_chunk *chunk)
{
    return rp_cuda_writes_directly(chunk) && (chunk->input.resident || (chunk->input.pinned && chunk->small));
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

/* The same as one launch, for up to RP_CUDA_BATCH chunks of a fused program whose operands are loaded. */
bool rp_cuda_compute_fused(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, unsigned count,
                           struct rp_error *error);
