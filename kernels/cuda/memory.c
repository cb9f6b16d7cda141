#include "kernels/cuda/memory.h"

#include <inttypes.h>

#include "common/util.h"

void rp_cuda_memory_init(struct rp_cuda_memory *memory, uint64_t limit)
{
    *memory = (struct rp_cuda_memory){.limit = limit};
    pthread_mutex_init(&memory->lock, NULL);
    pthread_cond_init(&memory->returned, NULL);
}

void rp_cuda_memory_destroy(struct rp_cuda_memory *memory)
{
    pthread_cond_destroy(&memory->returned);
    pthread_mutex_destroy(&memory->lock);
}

static uint64_t *account(struct rp_cuda_memory *memory, enum rp_cuda_tenure tenure)
{
    return tenure == RP_CUDA_LENT ? &memory->lent : &memory->kept;
}

bool rp_cuda_reserve(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_cuda_tenure tenure,
                     struct rp_error *error)
{
    pthread_mutex_lock(&memory->lock);
    while (bytes <= memory->limit - memory->kept && bytes > memory->limit - memory->kept - memory->lent)
        pthread_cond_wait(&memory->returned, &memory->lock);
    const uint64_t room = memory->limit - memory->kept;
    if (bytes <= room)
        *account(memory, tenure) += bytes;
    pthread_mutex_unlock(&memory->lock);

    return bytes <= room || rp_fail(error, RP_LIMIT,
                                    "out of GPU memory: %" PRIu64 " MiB are needed, and cuda.memory (%" PRIu64
                                    " MiB) has room for %" PRIu64,
                                    rp_divide_up(bytes, RP_MIB), memory->limit / RP_MIB, room / RP_MIB);
}

void rp_cuda_unreserve(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_cuda_tenure tenure)
{
    pthread_mutex_lock(&memory->lock);
    *account(memory, tenure) -= bytes;
    pthread_cond_broadcast(&memory->returned);
    pthread_mutex_unlock(&memory->lock);
}

bool rp_cuda_allocate(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_cuda_tenure tenure,
                      cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error)
{
    if (!rp_cuda_reserve(memory, bytes, tenure, error))
        return false;
    void *data;
    if (!rp_cuda_check(cudaMallocAsync(&data, bytes, stream), "allocate memory", error)) {
        rp_cuda_unreserve(memory, bytes, tenure);
        return false;
    }
    *buffer = (struct rp_cuda_buffer){data, bytes, tenure};
    return true;
}

bool rp_cuda_allocate_copy(struct rp_cuda_memory *memory, const void *values, uint64_t bytes,
                           cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error)
{
    if (!rp_cuda_allocate(memory, bytes, RP_CUDA_KEPT, stream, buffer, error))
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
    if (cudaFreeAsync(buffer->data, stream) != cudaSuccess || cudaStreamSynchronize(stream) != cudaSuccess)
        cudaGetLastError();
    rp_cuda_unreserve(memory, buffer->bytes, buffer->tenure);
    buffer->data = NULL;
}
