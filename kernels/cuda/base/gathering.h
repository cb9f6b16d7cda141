/* A step that gathers, on the GPU. kernels/chain/gather.h tells what its three kinds of work are. */
#pragma once

#include "kernels/cuda/base/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

struct rp_cuda_store {
    struct rp_store base;
    struct rp_cuda_buffer buffer; /* holds all of these */
    void *data;                   /* laid out as its step likes */
    void *sample;                 /* see rp_operation.review */
    const void *setup;            /* the GPU's copy of base.setup */
};

struct rp_cuda_gathering {
    uint64_t (*store_bytes)(const struct rp_step *step, bool is_double);
    /* Optional. So many bytes at the start of a new store are cleared. */
    uint64_t (*cleared_bytes)(const struct rp_step *step, bool is_double);
    /* Optional. The length in real values of the table for `add` and `fold`, which it fills unless NULL. */
    uint64_t (*fill_table)(const struct rp_step *step, double *table);
    /* Optional. The bytes of rp_cuda_rows.work that `add` needs for `count` planes. */
    uint64_t (*add_work)(const struct rp_step *step, const struct rp_cuda_gpu *gpu, uint64_t count,
                         bool is_double);

    /* Each does rows->count planes, units or items, from rows->first on. */
    rp_cuda_step_function *add;  /* from rows->data, to rows->store */
    rp_cuda_step_function *fold; /* rows->batch of rows->store. It has no workspace */
    rp_cuda_step_function *emit; /* from rows->source, to rows->spare */
};

#ifdef __cplusplus
}
#endif
