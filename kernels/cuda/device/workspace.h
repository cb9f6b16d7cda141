/* Where a chunk lies on the GPU while it runs, and how it gets there. */
#pragma once

#include "kernels/cuda/device/program.h"

uint64_t rp_cuda_workspace_bytes(const struct rp_chunk *chunk);

/* Lays a chunk out in its workspace, and in the views that the kernel reaches directly. */
bool rp_cuda_lay_out(const struct rp_chunk *chunk, void *workspace, cudaStream_t stream,
                     struct rp_cuda_rows *rows, struct rp_error *error);

/* True when none of the chunk's copies has to be staged. */
bool rp_cuda_is_pinned(const struct rp_chunk *chunk);

/* False if the kernels read all that the chunk has where it lies. */
bool rp_cuda_uploads(const struct rp_chunk *chunk);

/* Copies the input, its halo and the streamed operands to their places. */
bool rp_cuda_upload_chunk(const struct rp_chunk *chunk, const struct rp_cuda_rows *rows,
                          struct rp_error *error);
