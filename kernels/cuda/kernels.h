/* Where C meets the kernels. Each function here only queues work on the rows' stream. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "common/span.h"
#include "kernels/chain/fusion.h"
#include "kernels/cuda/check.h"
#include "kernels/cuda/memory.h"

/* Kernels count a row's columns in an int, with room to step past its end. */
#define RP_CUDA_LONGEST_ROW (1 << 30)

/* A chunk's rows on the GPU. Between steps they lie end to end in the working precision. */
struct rp_cuda_rows {
    void *data;  /* where they are now */
    void *spare; /* as large: a step that cannot work in place writes here, and swaps the two */
    void *work;  /* for the library that a step calls */
    uint64_t count;
    bool is_double;
    struct rp_span input, result; /* how they arrive and leave; both packed */
    cudaStream_t stream;
};

static inline void rp_cuda_swap(struct rp_cuda_rows *rows)
{
    void *data = rows->data;
    rows->data = rows->spare;
    rows->spare = data;
}

/* A step, with what was made ready for it. */
struct rp_cuda_step {
    const struct rp_step *step;
    struct rp_cuda_buffer table; /* in the working precision */
    struct rp_cuda_transform *transform;
};

/* The general path: load, each step, store. */
bool rp_cuda_load(const struct rp_plan *plan, struct rp_cuda_rows *rows, struct rp_error *error);
bool rp_cuda_store(const struct rp_plan *plan, struct rp_cuda_rows *rows, struct rp_error *error);

typedef bool rp_cuda_step_function(const struct rp_cuda_step *ready, struct rp_cuda_rows *rows,
                                   struct rp_error *error);

rp_cuda_step_function rp_cuda_slice, rp_cuda_pick;                               /* layout.cu */
rp_cuda_step_function rp_cuda_window, rp_cuda_phase, rp_cuda_abs, rp_cuda_power; /* elementwise.cu */
rp_cuda_step_function rp_cuda_center;                                            /* center.cu */
rp_cuda_step_function rp_cuda_rfft;                                              /* fft.cu */
rp_cuda_step_function rp_cuda_unwrap;                                            /* unwrap.cu */
rp_cuda_step_function rp_cuda_linfit, rp_cuda_phasefit;                          /* fit.cu */

/* The length of the complex transform that does a real one. An even row's samples go in pairs. */
static inline uint64_t rp_cuda_rfft_points(uint64_t n)
{
    return n % 2 ? n : n / 2;
}

/* The fused path, from the input's form to the result's. `window` is the table of fusion->window, padded to
 * the transform's length. */
bool rp_cuda_fused(const struct rp_plan *plan, const struct rp_fusion *fusion, const float *window,
                   struct rp_cuda_rows *rows, struct rp_error *error);

/* Loads the fused kernels, which the runtime would otherwise do in the middle of a job. */
bool rp_cuda_fused_warm(struct rp_error *error);

#ifdef __cplusplus
}
#endif
