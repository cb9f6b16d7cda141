/* Cuts a plan into stages. A segment ends only where it must: at a transform for cuFFT, a step that runs
 * alone, a stencil, a row too long for a tile, or the end of a pass over planes. */
#pragma once

#include "kernels/cuda/tile/segment.h"

/* Only segments read and write every type and layout, so the first stage is one unless it emits, and so is
 * the last unless it adds. */
struct rp_cuda_stages {
    struct rp_cuda_stage *each;
    unsigned count;
    struct rp_cuda_instruction *instructions;
};

/* The steps that the GPU runs: a plan's own, or those of its passes. */
size_t rp_cuda_step_count(const struct rp_plan *plan);

/* `steps` has room for those. This fills in their radices, and their tables may come later. */
bool rp_cuda_stages_make(struct rp_cuda_stages *stages, const struct rp_plan *plan,
                         struct rp_cuda_step *steps, const struct rp_cuda_gpu *gpu, struct rp_error *error);
void rp_cuda_stages_free(struct rp_cuda_stages *stages);
