/* Paces the launches of a chunk that may take very long, so that it can be cancelled and shows
 * its progress. */
#pragma once

#include "kernels/cuda/base/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Enough that the GPU never waits for the host. */
#define RP_CUDA_LAUNCHES_AHEAD 3

/* A stream's. */
struct rp_cuda_checkpoints {
    struct rp_device *device;
    const struct rp_chunk *chunk; /* that is being launched */
    cudaEvent_t events[RP_CUDA_LAUNCHES_AHEAD];
    unsigned oldest;
};

/* It must be zero before, and may be destroyed whether or not this has succeeded. */
bool rp_cuda_checkpoints_init(struct rp_cuda_checkpoints *checkpoints, struct rp_device *device,
                              struct rp_error *error);
void rp_cuda_checkpoints_destroy(struct rp_cuda_checkpoints *checkpoints);

/* Call it between launches. It may wait for earlier ones, and fails if the chunk has been cancelled. */
bool rp_cuda_checkpoint(const struct rp_cuda_rows *rows, struct rp_error *error);

/* For a step whose next launches depend on its data. It waits for all that is queued, tells whether a kernel
 * has set the rows' flag, and clears that. It is a checkpoint too. */
bool rp_cuda_take_flag(const struct rp_cuda_rows *rows, bool *was_set, struct rp_error *error);

#ifdef __cplusplus
}
#endif
