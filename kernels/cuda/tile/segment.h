/* A plan as the GPU runs it: instructions, cut into stages. Most plans are one segment, which is one launch
 * of the tile kernel. */
#pragma once

#include "kernels/cuda/base/gathering.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "kernels/cuda/base/codes.h"
#include "kernels/cuda/tile/place.h"

struct rp_cuda_operation {
    enum rp_cuda_scope scope;
    /* Of one that runs alone. */
    rp_cuda_step_function *launch;
    rp_cuda_work_function *work;
    const struct rp_cuda_gathering *gathering; /* in place of those, if it gathers */
};

struct rp_cuda_operation rp_cuda_operation_of(int code);

static inline const struct rp_cuda_gathering *rp_cuda_gathering_of(const struct rp_step *step)
{
    return rp_cuda_operation_of((int)step->kernel).gathering;
}

static inline bool rp_cuda_is_transform(const struct rp_step *step)
{
    if (step->kernel == RP_KERNEL_CONVOLVE)
        return step->transform.n;
    return step->kernel != RP_KERNEL_NONE &&
           rp_cuda_operation_of((int)step->kernel).scope == RP_CUDA_IN_PARTS;
}

struct rp_cuda_shape {
    uint64_t length;
    bool is_complex;
};

static inline uint64_t rp_cuda_shape_bytes(struct rp_cuda_shape shape, bool is_double)
{
    return shape.length * (shape.is_complex ? 2 : 1) * rp_cuda_real_bytes(is_double);
}

struct rp_cuda_instruction {
    int code;
    struct rp_cuda_shape in, out;
    const struct rp_cuda_step *ready;
    unsigned pass; /* of a transform or a filter */
};

enum rp_cuda_stage_kind {
    RP_CUDA_SEGMENT,   /* a load, instructions on a tile in shared memory, and a store */
    RP_CUDA_LONG_ROWS, /* one instruction, on rows that no tile can hold */
    RP_CUDA_CUFFT,
    RP_CUDA_OWN_LAUNCHES,
    RP_CUDA_ADD,
    RP_CUDA_EMIT,
};

/* Between stages, rows lie end to end in the working precision. */
struct rp_cuda_stage {
    enum rp_cuda_stage_kind kind;
    const struct rp_cuda_instruction *instructions;
    unsigned count;
    struct rp_cuda_shape out;

    uint64_t lines; /* its rows in each of the chunk's items: 1 unless they are a plane's */
    /* The pass whose first stage it is, and the one whose last; or NULL. */
    const struct rp_pass *begins, *ends;

    /* Of a segment. */
    struct rp_load load;
    const struct rp_cuda_step *stencil;
    bool totals;
    /* A row's two buffers in the tile. Both are 0 if every instruction works by element, and needs none. */
    uint64_t buffer_bytes[2];
};

/* How a segment's rows lie in each item, before it and after it. */
static inline struct rp_lines rp_cuda_lines_read(const struct rp_cuda_stage *stage)
{
    return stage->begins ? stage->begins->from : rp_cuda_dense_lines(stage->lines, stage->load.length);
}

static inline struct rp_lines rp_cuda_lines_written(const struct rp_cuda_stage *stage)
{
    return stage->ends ? stage->ends->to : rp_cuda_dense_lines(stage->lines, stage->out.length);
}

/* A row's share of a tile, with room to spread rows over the banks. */
static inline uint64_t rp_cuda_tile_row_bytes(const uint64_t buffer_bytes[2], uint64_t sums_bytes)
{
    return rp_round_up(rp_round_up(buffer_bytes[0], 16) + rp_round_up(buffer_bytes[1], 16) + sums_bytes,
                       128) +
           128;
}

/* Where a segment's rows come from and go to. The kernel reads and writes any layout. */
struct rp_cuda_ends {
    struct rp_cuda_place from, to;
    uint64_t items_before; /* of the halo, which lie end to end ahead of `from` */
    uint64_t first, count; /* the rows to compute, of all that there are */
    uint64_t skipped;      /* rows at the start, which have no place in `to` */
};

/* True of a segment that at most changes how its rows lie. */
static inline bool rp_cuda_only_moves(const struct rp_cuda_stage *stage, bool is_double)
{
    return !stage->count && !stage->stencil && !stage->totals &&
           stage->load.slice.count == stage->load.length &&
           stage->load.type == rp_working_type(stage->out.is_complex, is_double);
}

/* True if it would only copy them. */
static inline bool rp_cuda_is_idle(const struct rp_cuda_stage *stage, const struct rp_cuda_ends *ends,
                                   bool is_double)
{
    return rp_cuda_only_moves(stage, is_double) && rp_cuda_lies_in_rows(&ends->from) &&
           rp_cuda_lies_in_rows(&ends->to);
}

/* Each reads rows->data and writes rows->spare. */
bool rp_cuda_run_segment(const struct rp_cuda_stage *stage, const struct rp_cuda_ends *ends,
                         const struct rp_cuda_rows *rows, struct rp_error *error);
bool rp_cuda_run_on_long_rows(const struct rp_cuda_stage *stage, const struct rp_cuda_rows *rows,
                              struct rp_error *error);

/* The work area that a stage of long rows needs for `count` of them. */
uint64_t rp_cuda_long_rows_work(const struct rp_cuda_stage *stage, uint64_t count);

/* The work area that a segment needs to total `count` rows. */
uint64_t rp_cuda_total_work(const struct rp_cuda_stage *stage, const struct rp_cuda_gpu *gpu, uint64_t count);

/* The machine code that such a run would ask for, for free(). It needs no GPU. */
void *rp_cuda_compile_segment(const struct rp_cuda_stage *stage, const struct rp_cuda_ends *ends,
                              const struct rp_cuda_rows *rows, int architecture, size_t *bytes,
                              struct rp_error *error);

/* Loads the kernels for long rows. */
bool rp_cuda_long_rows_start(struct rp_error *error);

/* Loads those and the interpreter, and fills in `gpu`. */
bool rp_cuda_tiles_start(const struct rp_cuda_options *options, const struct cudaDeviceProp *properties,
                         struct rp_cuda_gpu *gpu, struct rp_error *error);

#ifdef __cplusplus
}
#endif
