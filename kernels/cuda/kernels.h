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
#include "kernels/device.h"

/* Kernels count a row's columns in an int, with room to step past its end. */
#define RP_CUDA_LONGEST_ROW (1 << 30)

/* One of the plan's operands on the GPU. */
struct rp_cuda_operand {
    const void *shared;
    void *data, *spare;  /* if it is streamed: as the rows' are, and loaded as they are */
    void *doubles;       /* the same in double, if it is also_in_double */
    struct rp_span span; /* how it arrives; packed */
};

/* A chunk's rows on the GPU. Between steps they lie end to end in the working precision. */
struct rp_cuda_rows {
    void *data;            /* where they are now */
    void *spare;           /* as large: a step that cannot work in place writes here, and swaps the two */
    void *work;            /* for a step, or the library that it calls, while it runs */
    uint64_t first, count; /* in the whole array, with the halo */
    struct rp_halo halo;
    bool is_double;
    /* How they arrive and leave: packed, unless the kernel reaches the view itself. Rows of the halo that
     * `input` lacks lie before and after it. */
    struct rp_span input, result;
    struct rp_cuda_operand operands[RP_MAX_OPERANDS];
    cudaStream_t stream;
    unsigned track;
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
    struct rp_cuda_buffer table; /* a window in the working precision, or an expression */
    struct rp_cuda_transform *transform;
    struct rp_cuda_blas *blas;
};

/* Both paths begin here. */
bool rp_cuda_load_operands(const struct rp_plan *plan, struct rp_cuda_rows *rows, struct rp_error *error);

/* The general path: load, each step, store. */
bool rp_cuda_load(const struct rp_plan *plan, struct rp_cuda_rows *rows, struct rp_error *error);
bool rp_cuda_store(const struct rp_plan *plan, struct rp_cuda_rows *rows, struct rp_error *error);

typedef bool rp_cuda_step_function(const struct rp_cuda_step *ready, struct rp_cuda_rows *rows,
                                   struct rp_error *error);

rp_cuda_step_function rp_cuda_slice, rp_cuda_pick, rp_cuda_fftshift, rp_cuda_keep; /* layout.cu */
rp_cuda_step_function rp_cuda_window, rp_cuda_phase, rp_cuda_abs, rp_cuda_power;   /* elementwise.cu */
rp_cuda_step_function rp_cuda_real, rp_cuda_imag, rp_cuda_conj;                    /* elementwise.cu */
rp_cuda_step_function rp_cuda_add, rp_cuda_sub, rp_cuda_mul, rp_cuda_div,
    rp_cuda_mulconj;                                            /* elementwise.cu */
rp_cuda_step_function rp_cuda_center;                           /* center.cu */
rp_cuda_step_function rp_cuda_rfft, rp_cuda_irfft, rp_cuda_fft; /* fft.cu */
rp_cuda_step_function rp_cuda_unwrap;                           /* unwrap.cu */
rp_cuda_step_function rp_cuda_linfit, rp_cuda_phasefit;         /* fit.cu */
rp_cuda_step_function rp_cuda_sum, rp_cuda_std, rp_cuda_extreme, rp_cuda_peak, rp_cuda_dot; /* reduce.cu */
rp_cuda_step_function rp_cuda_matmul;                                                       /* matmul.cu */
rp_cuda_step_function rp_cuda_map, rp_cuda_lut;                                             /* map.cu */
rp_cuda_step_function rp_cuda_escape;                                                       /* escape.cu */
rp_cuda_step_function rp_cuda_stencil, rp_cuda_total;                                       /* across.cu */

/* The bytes of rp_cuda_rows.work that a step needs for `count` rows. */
typedef uint64_t rp_cuda_work_function(const struct rp_cuda_step *ready, uint64_t count, bool is_double);

rp_cuda_work_function rp_cuda_matmul_work, rp_cuda_escape_work;

/* Slow: makes cuBLAS ready for chunks of `count` rows. */
bool rp_cuda_matmul_warm(const struct rp_cuda_step *ready, uint64_t count, bool is_double,
                         struct rp_error *error);

/* The real numbers in a row. */
static inline uint64_t rp_cuda_reals(const struct rp_form *form)
{
    return form->length * (form->is_complex ? 2 : 1);
}

/* The length of the complex transform that does a step's. An even real row's samples go in pairs. */
static inline uint64_t rp_cuda_points(const struct rp_step *step)
{
    const bool is_real = step->kernel == RP_KERNEL_RFFT || step->kernel == RP_KERNEL_IRFFT;
    return is_real && step->transform.n % 2 == 0 ? step->transform.n / 2 : step->transform.n;
}

/* The most chunks that share a launch. They are described in its arguments, whose size every launch pays for.
 */
#define RP_CUDA_BATCH 8

/* The fused path, from the input's form to the result's, for the rows of `count` chunks on one stream.
 * `window` is the table of fusion->window, padded to the transform's length. */
bool rp_cuda_fused(const struct rp_plan *plan, const struct rp_fusion *fusion, const float *window,
                   struct rp_cuda_rows *rows, unsigned count, struct rp_error *error);

/* Loads and runs the fused kernels, which the first job would otherwise wait for. */
bool rp_cuda_fused_warm(cudaStream_t stream, struct rp_error *error);

/* Runs of bytes, `pitch` apart. */
struct rp_cuda_runs {
    char *data;
    uint64_t pitch;
};

/* Copies `count` runs of `bytes`, under 4 GiB in all, between any memory that the GPU can reach. */
cudaError_t rp_cuda_copy_by_kernel(struct rp_cuda_runs to, struct rp_cuda_runs from, uint64_t count,
                                   uint64_t bytes, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
