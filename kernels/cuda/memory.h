/* GPU memory, within a budget. It is allocated and freed in stream order, since cudaFree would wait for every
 * chunk on the device. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "kernels/cuda/check.h"

/* Of the parts of a buffer: what cudaMalloc gives, and so what NVIDIA's libraries expect. */
#define RP_CUDA_ALIGNMENT 256

enum rp_cuda_tenure {
    RP_CUDA_KEPT, /* by a stream, a program, a transform or an operand */
    RP_CUDA_LENT, /* to a running chunk, so worth waiting for */
};

struct rp_cuda_memory {
    pthread_mutex_t lock;
    pthread_cond_t returned;
    uint64_t limit, kept, lent;
};

struct rp_cuda_buffer {
    void *data; /* NULL when there is none */
    uint64_t bytes;
    enum rp_cuda_tenure tenure;
};

void rp_cuda_memory_init(struct rp_cuda_memory *memory, uint64_t limit);
void rp_cuda_memory_destroy(struct rp_cuda_memory *memory);

/* Counts bytes that a library allocates for us. Waits for loans to return if that would make room. */
bool rp_cuda_reserve(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_cuda_tenure tenure,
                     struct rp_error *error);
void rp_cuda_unreserve(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_cuda_tenure tenure);

/* Reserves and allocates. */
bool rp_cuda_allocate(struct rp_cuda_memory *memory, uint64_t bytes, enum rp_cuda_tenure tenure,
                      cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error);

/* A kept buffer with these values in it, which every stream may read at once. */
bool rp_cuda_allocate_copy(struct rp_cuda_memory *memory, const void *values, uint64_t bytes,
                           cudaStream_t stream, struct rp_cuda_buffer *buffer, struct rp_error *error);

/* Waits for the stream, so that the bytes are really free. Harmless on a buffer with no data. */
void rp_cuda_free(struct rp_cuda_memory *memory, cudaStream_t stream, struct rp_cuda_buffer *buffer);
