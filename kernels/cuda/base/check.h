/* Turns the CUDA runtime's statuses into errors. */
#pragma once

#include <cuda_runtime_api.h>

#include "common/error.h"

/* `action` completes "the GPU failed to ...". */
static inline bool rp_cuda_check(cudaError_t status, const char *action, struct rp_error *error)
{
    if (status == cudaSuccess)
        return true;
    cudaGetLastError(); /* or this thread's next launch would get the blame */
    return rp_fail(error, RP_FAILED, "the GPU failed to %s: %s", action, cudaGetErrorString(status));
}

static inline bool rp_cuda_launched(struct rp_error *error)
{
    return rp_cuda_check(cudaGetLastError(), "launch a kernel", error);
}

/* The runtime keeps the current GPU for each thread, so every way into the device begins here. */
static inline bool rp_cuda_enter(unsigned index, struct rp_error *error)
{
    return rp_cuda_check(cudaSetDevice((int)index), "start", error);
}
