/* A plan made ready on the GPU: for the fused kernel, or as stages for the tile kernel. */
#pragma once

#include "kernels/cuda/device/context.h"
#include "kernels/cuda/device/stages.h"

struct rp_cuda_program {
    struct rp_program base;
    const struct rp_cuda_gpu *gpu;
    uint64_t chunk_rows;
    struct rp_reservation workspace; /* for one row */
    _Atomic uint64_t samples;        /* that it has run so far; all else stays as it was made */
    bool is_fused;
    bool is_one_pass; /* fused or one segment, with no operand to lay out first */
    struct rp_fusion fusion;
    struct rp_cuda_stages stages; /* none if it is fused */
    size_t step_count;
    struct rp_cuda_step steps[]; /* the plan's, or those of its passes */
};

static inline bool rp_cuda_is_small(const struct rp_chunk *chunk)
{
    return chunk->tier == RP_TIER_SMALL;
}

static inline const struct rp_cuda_program *rp_cuda_program_of(const struct rp_chunk *chunk)
{
    return RP_CONTAINER(chunk->program, const struct rp_cuda_program, base);
}

/* A segment with no tile stores some of a row before it has loaded the rest. In place, that is safe unless a
 * slice has moved the samples. */
static inline bool rp_cuda_may_write_directly(const struct rp_cuda_program *program)
{
    const struct rp_plan *plan = program->base.plan;
    const struct rp_cuda_stage *only = program->stages.count == 1 ? program->stages.each : NULL;
    return !only || only->buffer_bytes[0] || only->load.slice.count == only->load.length ||
           plan->load.length * rp_type_size(plan->load.type) !=
               rp_form_samples(&plan->result) * rp_type_size(plan->result_type);
}

/* A kernel's writes to the host slow the uploads more than a copy engine's do. Up to this size, that costs
 * less than starting a copy. */
#define RP_CUDA_MOST_WRITTEN_BYTES (512 * RP_KIB)

/* The last kernel writes the result's view, so there is no download. Only the fused one does so on
 * the host. */
static inline bool rp_cuda_writes_directly(const struct rp_chunk *chunk)
{
    const struct rp_cuda_program *program = rp_cuda_program_of(chunk);
    if (program->base.plan->gathers)
        return false;
    if (chunk->result.resident)
        return rp_cuda_may_write_directly(program);
    const uint64_t bytes = chunk->count * chunk->result.span.length * sizeof(float);
    return program->is_fused && program->is_one_pass && chunk->result.pinned &&
           (rp_cuda_is_small(chunk) || (program->fusion.fit && bytes <= RP_CUDA_MOST_WRITTEN_BYTES));
}

static inline bool rp_cuda_downloads(const struct rp_chunk *chunk)
{
    return !chunk->program->plan->gathers && !rp_cuda_writes_directly(chunk);
}

/* A small chunk for the fused kernel, which has no copies and no workspace, and may share its launch. */
static inline bool rp_cuda_may_batch(const struct rp_chunk *chunk)
{
    const struct rp_cuda_program *program = rp_cuda_program_of(chunk);
    return rp_cuda_is_small(chunk) && program->is_fused && program->is_one_pass &&
           rp_cuda_writes_directly(chunk) && (chunk->input.resident || chunk->input.pinned);
}

/* The first kernel reads the input's view, so there is no upload of it. */
static inline bool rp_cuda_reads_directly(const struct rp_chunk *chunk)
{
    return chunk->input.resident || rp_cuda_may_batch(chunk);
}

/* True when the first segment would only copy rows that lie end to end, for a step on long rows that can as
 * well read them where they are. */
bool rp_cuda_skips_load(const struct rp_cuda_program *program, bool in_rows);

/* The bytes that `count` items need: in each of their two buffers, for what steps keep, for operands, and as
 * a work area. */
struct rp_cuda_needs {
    uint64_t rows, kept, operands, work;
};

static inline uint64_t rp_cuda_needed_bytes(struct rp_cuda_needs needs)
{
    return 2 * needs.rows + needs.kept + needs.operands + needs.work;
}

/* `direct_input` is how the input lies if the first kernel reads it there, and NULL if it is uploaded. */
struct rp_cuda_needs rp_cuda_needs_of(const struct rp_cuda_program *program, uint64_t count,
                                      const struct rp_span *direct_input, bool holds_result);
