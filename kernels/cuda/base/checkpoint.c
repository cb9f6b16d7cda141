#include "kernels/cuda/base/checkpoint.h"

#include "common/util.h"

bool rp_cuda_checkpoints_init(struct rp_cuda_checkpoints *checkpoints, struct rp_device *device,
                              struct rp_error *error)
{
    checkpoints->device = device;
    for (size_t i = 0; i < RP_CUDA_LAUNCHES_AHEAD; i++)
        if (!rp_cuda_check(cudaEventCreateWithFlags(&checkpoints->events[i], cudaEventDisableTiming),
                           "create an event", error))
            return false;
    return true;
}

void rp_cuda_checkpoints_destroy(struct rp_cuda_checkpoints *checkpoints)
{
    for (size_t i = 0; i < RP_CUDA_LAUNCHES_AHEAD && checkpoints->events[i]; i++)
        cudaEventDestroy(checkpoints->events[i]);
}

bool rp_cuda_checkpoint(const struct rp_cuda_rows *rows, struct rp_error *error)
{
    struct rp_cuda_checkpoints *checkpoints = rows->checkpoints;
    if (!checkpoints)
        return true;
    cudaEvent_t event = checkpoints->events[checkpoints->oldest];
    checkpoints->oldest = (checkpoints->oldest + 1) % RP_CUDA_LAUNCHES_AHEAD;
    if (!rp_cuda_check(cudaEventSynchronize(event), "run a chunk", error) ||
        !rp_cuda_check(cudaEventRecord(event, rows->stream), "record an event", error))
        return false;
    rp_device_note_progress(checkpoints->device, rp_now_ns());
    return !rp_chunk_is_cancelled(checkpoints->chunk) ||
           rp_fail(error, RP_CANCELLED, "the chunk was cancelled");
}

bool rp_cuda_take_flag(const struct rp_cuda_rows *rows, bool *was_set, struct rp_error *error)
{
    if (!rp_cuda_check(cudaStreamSynchronize(rows->stream), "run a chunk", error))
        return false;
    *was_set = *rows->flag;
    *rows->flag = 0;
    return rp_cuda_checkpoint(rows, error);
}
