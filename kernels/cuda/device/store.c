#include "kernels/cuda/device/store.h"

#include <stdlib.h>

static uint64_t setup_room(const struct rp_step *step)
{
    return rp_round_up(step->gather.setup_bytes, RP_CUDA_ALIGNMENT);
}

static uint64_t sample_room(const struct rp_step *step)
{
    return rp_round_up(step->gather.sample_bytes, RP_CUDA_ALIGNMENT);
}

uint64_t rp_cuda_store_bytes(const struct rp_plan *plan)
{
    const struct rp_step *step = plan->gathers;
    return setup_room(step) + sample_room(step) +
           rp_cuda_gathering_of(step)->store_bytes(step, plan->is_double);
}

/* It waits, so that every stream may use the store at once. */
static bool initialize(const struct rp_cuda_store *store, bool is_double, cudaStream_t stream,
                       struct rp_error *error)
{
    const struct rp_step *step = store->base.step;
    const struct rp_cuda_gathering *gathering = rp_cuda_gathering_of(step);
    cudaError_t status = cudaSuccess;
    if (step->gather.setup_bytes)
        status = cudaMemcpyAsync(store->buffer.data, store->base.setup, step->gather.setup_bytes,
                                 cudaMemcpyHostToDevice, stream);
    if (status == cudaSuccess && gathering->cleared_bytes)
        status = cudaMemsetAsync(store->data, 0, gathering->cleared_bytes(step, is_double), stream);
    return rp_cuda_check(status, "start a volume", error) &&
           rp_cuda_check(cudaStreamSynchronize(stream), "start a volume", error);
}

struct rp_cuda_store *rp_cuda_store_open(struct rp_cuda_device *device, const struct rp_plan *plan,
                                         const void *setup, struct rp_error *error)
{
    struct rp_cuda_store *store = calloc(1, sizeof *store);
    if (!store) {
        rp_out_of_memory(error);
        return NULL;
    }
    store->base = (struct rp_store){plan->gathers, setup};
    if (rp_cuda_allocate(&device->memory, rp_cuda_store_bytes(plan), RP_KEPT, device->tables, &store->buffer,
                         error)) {
        store->setup = store->buffer.data;
        store->sample = (char *)store->buffer.data + setup_room(plan->gathers);
        store->data = (char *)store->sample + sample_room(plan->gathers);
        if (initialize(store, plan->is_double, device->tables, error))
            return store;
    }
    rp_cuda_store_close(device, store);
    return NULL;
}

void rp_cuda_store_close(struct rp_cuda_device *device, struct rp_cuda_store *store)
{
    rp_cuda_free(&device->memory, device->tables, &store->buffer);
    free(store);
}

bool rp_cuda_store_read_sample(struct rp_cuda_device *device, const struct rp_cuda_store *store, void *to,
                               struct rp_error *error)
{
    return rp_cuda_check(cudaMemcpyAsync(to, store->sample, store->base.step->gather.sample_bytes,
                                         cudaMemcpyDeviceToHost, device->tables),
                         "copy a sample of the views", error) &&
           rp_cuda_check(cudaStreamSynchronize(device->tables), "copy a sample of the views", error);
}
