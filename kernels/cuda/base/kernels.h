/* Where C meets the kernels. Each function here queues work on the rows' stream. */
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "common/span.h"
#include "kernels/chain/planner/fusion.h"
#include "kernels/cuda/base/check.h"
#include "kernels/cuda/base/memory.h"
#include "kernels/cuda/base/radices.h"
#include "kernels/device.h"

/* Kernels count a row's columns in an int, with room to step past its end. */
#define RP_CUDA_LONGEST_ROW (1 << 30)

/* One of the plan's operands on the GPU. */
struct rp_cuda_operand {
    const void *shared;
    void *arrived;       /* if it is streamed: as it came, in its own type */
    void *data;          /* the rows that steps read, end to end in the working precision: see operands.h */
    void *doubles;       /* the same in double, if it is also_in_double */
    struct rp_span span; /* how it arrives */
};

/* What the tile kernel may use of a GPU. */
struct rp_cuda_gpu {
    uint64_t shared_bytes; /* for one block */
    uint64_t multiprocessors;
    struct rp_cuda_compiled *compiled;
};

/* A chunk's rows on the GPU. During a pass over planes, they are the lines of all its items. */
struct rp_cuda_rows {
    void *buffers[2];      /* in the workspace; an upload goes to the first */
    void *destination;     /* the result's view, if the last kernel writes there */
    void *data;            /* where they are now */
    void *spare;           /* where the next kernel writes, after which the two are swapped */
    void *work;            /* for a step, or the library that it calls, while it runs */
    void *kept;            /* what steps keep of each row, from their first part to their last */
    uint64_t first, count; /* in the whole array, with the halo */
    struct rp_halo halo;
    bool is_double;
    /* How they arrive and leave: packed, unless the kernel reaches the view itself. Rows of the halo that
     * `input` lacks lie before and after it. */
    struct rp_span input, result;
    struct rp_cuda_operand operands[RP_MAX_OPERANDS];
    const struct rp_cuda_store *store, *source; /* the chunk's: see gathering.h */
    uint64_t batch;
    uint64_t samples_run; /* by the program so far, with these: it decides when kernels are compiled */
    const struct rp_cuda_gpu *gpu;
    cudaStream_t stream;
    unsigned track;
    struct rp_cuda_checkpoints *checkpoints; /* NULL unless the chunk is of the heaviest tier */
    unsigned *flag;                          /* in pinned memory: see rp_cuda_take_flag */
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
    struct rp_cuda_buffer table;         /* see tables.c */
    struct rp_cuda_radices radices;      /* of a transform in a tile */
    struct rp_cuda_transform *transform; /* of one that cuFFT does */
    struct rp_cuda_blas *blas;
    uint64_t kept_offset, kept_bytes; /* its own share of what is kept for one row */
};

/* Of a step with launches of its own. It leaves its output at rows->data. */
typedef bool rp_cuda_step_function(const struct rp_cuda_step *ready, struct rp_cuda_rows *rows,
                                   struct rp_error *error);

rp_cuda_step_function rp_cuda_matmul, rp_cuda_escape, rp_cuda_welch, rp_cuda_wide_medfilt, rp_cuda_peak2,
    rp_cuda_unwrap2, rp_cuda_level, rp_cuda_fit;

/* The bytes of rp_cuda_rows.work that a step needs for `count` rows. */
typedef uint64_t rp_cuda_work_function(const struct rp_cuda_step *ready, uint64_t count, bool is_double);

rp_cuda_work_function rp_cuda_matmul_work, rp_cuda_escape_work, rp_cuda_welch_work, rp_cuda_wide_medfilt_work,
    rp_cuda_peak2_work, rp_cuda_unwrap2_work, rp_cuda_level_work, rp_cuda_fit_work;

/* The machine code that rp_cuda_fit would ask for, for free(). It needs no GPU. */
void *rp_cuda_compile_fit(const struct rp_cuda_step *ready, const struct rp_cuda_rows *rows, int architecture,
                          size_t *bytes, struct rp_error *error);

/* Slow: makes cuBLAS ready for chunks of `count` rows. */
bool rp_cuda_matmul_warm(const struct rp_cuda_step *ready, uint64_t count, bool is_double,
                         struct rp_error *error);

/* The length of the complex transform that does a step's. An even real row's samples go in pairs. */
static inline uint64_t rp_cuda_points(const struct rp_step *step)
{
    const bool is_real = step->kernel == RP_KERNEL_RFFT || step->kernel == RP_KERNEL_IRFFT;
    return is_real && step->transform.n % 2 == 0 ? step->transform.n / 2 : step->transform.n;
}

/* The most chunks that share a launch. They are described in its arguments, whose size every launch
 * pays for. */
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
