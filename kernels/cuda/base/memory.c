#include "kernels/cuda/base/memory.h"

void rp_cuda_memory_init(struct rp_cuda_memory *memory, uint64_t limit, bool pooled)
{
    *memory = (struct rp_cuda_memory){.pooled = pooled};
    rp_budget_init(&memory->budget, "cuda.memory", limit);
}

void rp_cuda_memory_destroy(struct rp_cuda_memory *memory)
{
    rp_budget_destroy(&memory->budget);
}

static bool made_room(struct rp_cuda_memory *memory, const struct rp_error *refusal)
{
    return refusal->code == RP_BUSY && memory->reclaim && memory->reclaim(memory->cache);
}

/* The error may be a running chunk's, which must stay RP_OK if the second try succeeds. */
bool rp_cuda_reserve(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_lifetime lifetime,
                     struct rp_error *error)
{
    struct rp_error refusal;
    while (!rp_budget_take(&memory->budget, bytes, lifetime, &refusal))
        if (!made_room(memory, &refusal))
            return rp_fail(error, refusal.code, "%s", refusal.message);
    return true;
}

bool rp_cuda_reserve_loan(struct rp_cuda_memory *memory, struct rp_reservation *reservation, uint64_t bytes,
                          struct rp_error *error)
{
    while (!rp_budget_reserve(&memory->budget, reservation, bytes, error))
        if (!made_room(memory, error))
            return false;
    return true;
}

bool rp_cuda_allocate(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_lifetime lifetime,
                      cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error)
{
    if (!rp_cuda_reserve(memory, bytes, lifetime, error))
        return false;
    void *data;
    const cudaError_t status =
        memory->pooled ? cudaMallocAsync(&data, bytes, stream) : cudaMalloc(&data, bytes);
    if (!rp_cuda_check(status, "allocate memory", error)) {
        if (status == cudaErrorMemoryAllocation) /* another process has it */
            error->code = RP_BUSY;
        rp_budget_give(&memory->budget, bytes, lifetime);
        return false;
    }
    *buffer = (struct rp_cuda_buffer){data, bytes, lifetime};
    return true;
}

bool rp_cuda_allocate_copy(struct rp_cuda_memory *memory, const void *values, uint64_t bytes,
                           cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error)
{
    if (!rp_cuda_allocate(memory, bytes, RP_KEPT, stream, buffer, error))
        return false;
    if (rp_cuda_check(cudaMemcpyAsync(buffer->data, values, bytes, cudaMemcpyHostToDevice, stream),
                      "upload values", error) &&
        rp_cuda_check(cudaStreamSynchronize(stream), "upload values", error))
        return true;
    rp_cuda_free(memory, stream, buffer);
    return false;
}

void rp_cuda_free(struct rp_cuda_memory *memory, cudaStream_t stream, struct rp_cuda_buffer *buffer)
{
    if (!buffer->data)
        return;
    /* Only a lost GPU fails here, and the next chunk will report that. */
    const bool failed = memory->pooled ? cudaFreeAsync(buffer->data, stream) || cudaStreamSynchronize(stream)
                                       : cudaStreamSynchronize(stream) || cudaFree(buffer->data);
    if (failed)
        cudaGetLastError();
    rp_budget_give(&memory->budget, buffer->bytes, buffer->lifetime);
    buffer->data = NULL;
}
