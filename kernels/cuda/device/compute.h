/* Queues a chunk's kernels. */
#pragma once

#include "kernels/cuda/device/program.h"

/* Afterwards the result is at rows->data. */
bool rp_cuda_compute(const struct rp_cuda_program *program, struct rp_cuda_rows *rows,
                     struct rp_error *error);

/* The same as one launch, for up to RP_CUDA_BATCH chunks of a fused program whose operands are loaded. */
bool rp_cuda_compute_fused(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, unsigned count,
                           struct rp_error *error);

/* In place of rp_cuda_compute, for a chunk that folds. */
bool rp_cuda_fold(const struct rp_cuda_program *program, struct rp_cuda_rows *rows, struct rp_error *error);
