/* GPU memory, within a budget. It is allocated and freed in stream order, since cudaFree would wait for every
 * chunk on the device. That takes a memory pool, so a GPU that has none does wait. */
#pragma once

#include "common/budget.h"
#include "kernels/cuda/base/check.h"

/* Of the parts of a buffer: what cudaMalloc gives, and so what NVIDIA's libraries expect. */
#define RP_CUDA_ALIGNMENT 256

static inline uint64_t rp_cuda_real_bytes(bool is_double)
{
    return is_double ? sizeof(double) : sizeof(float);
}

struct rp_cuda_memory {
    struct rp_budget budget;
    bool pooled;
    /* Frees what a cache keeps for no program, when room is short. False if there was nothing. */
    bool (*reclaim)(void *cache);
    void *cache;
};

struct rp_cuda_buffer {
    void *data; /* NULL when there is none */
    uint64_t bytes;
    enum rp_lifetime lifetime;
};

void rp_cuda_memory_init(struct rp_cuda_memory *memory, uint64_t limit, bool pooled);
void rp_cuda_memory_destroy(struct rp_cuda_memory *memory);

/* Counts bytes that are allocated elsewhere, as rp_budget_take does. Return them with rp_budget_give. */
bool rp_cuda_reserve(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_lifetime lifetime,
                     struct rp_error *error);
bool rp_cuda_reserve_loan(struct rp_cuda_memory *memory, struct rp_reservation *reservation, uint64_t bytes,
                          struct rp_error *error);

/* Reserves and allocates. */
bool rp_cuda_allocate(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_lifetime lifetime,
                      cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error);

/* A kept buffer with these values in it, which every stream may read at once. */
bool rp_cuda_allocate_copy(struct rp_cuda_memory *memory, const void *values, uint64_t bytes,
                           cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error);

/* Waits for the stream, so that the bytes are really free. Harmless on a buffer with no data. */
void rp_cuda_free(struct rp_cuda_memory *memory, cudaStream_t stream, struct rp_cuda_buffer *buffer);
