/* cuBLAS. It is large and slow to start, so it is opened when the first matmul is prepared. Each stream has a
 * handle of its own, and brings its own work area. */
#pragma once

#include "common/util.h"
#include "kernels/cuda/base/memory.h"

#define RP_CUDA_BLAS_WORK (4 * RP_MIB)

/* For each of `pieces` pieces, (height, depth) times (depth, width), all real and in C order. A piece takes
 * the next `depth` columns of `left` and rows of `right`, and its product follows the one before in `out`. */
struct rp_cuda_product {
    const void *left, *right;
    void *out;
    uint64_t height, depth, width, pieces;
    uint64_t left_pitch;
    bool is_double;
};

/* Quick. `stream` serves for warming up. NULL if memory ran out. */
struct rp_cuda_blas *rp_cuda_blas_make(struct rp_cuda_memory *memory, unsigned tracks, cudaStream_t stream);
void rp_cuda_blas_free(struct rp_cuda_blas *blas);

/* Slow, the first time. Opens cuBLAS, and has it load its kernel for a product of about this shape. */
bool rp_cuda_blas_warm(struct rp_cuda_blas *blas, uint64_t height, uint64_t depth, uint64_t width,
                       bool is_double, struct rp_error *error);

/* After a warm-up, and for each track from one thread at a time. `work` has RP_CUDA_BLAS_WORK bytes. */
bool rp_cuda_blas_multiply(const struct rp_cuda_blas *blas, unsigned track,
                           const struct rp_cuda_product *product, void *work, cudaStream_t stream,
                           struct rp_error *error);
