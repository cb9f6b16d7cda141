/* cuFFT's plans, which are slow to make, in a cache that programs share. They are called transforms here,
 * since a plan is a chain's.
 *
 * There is one for each length and precision: complex, in place, and for a fixed batch of rows. cuFFT's real
 * transforms are free to pair up rows, so that a NaN in one would spoil another; a complex one never does. */
#pragma once

#include <cufft.h>
#include <semaphore.h>

#include "common/list.h"
#include "kernels/cuda/base/memory.h"

/* One of cuFFT's plans. Streams that share it take turns: on the host by the lock, and on the GPU by the
 * event. */
struct rp_cuda_lane {
    pthread_mutex_t lock;
    cudaEvent_t last_run;
    cufftHandle handle;
};

struct rp_cuda_transform {
    uint64_t length, batch;
    bool is_double;
    uint64_t work_bytes;  /* what a run needs beside its rows */
    uint64_t table_bytes; /* what cuFFT keeps, as near as can be told */

    struct rp_link link;
    unsigned users;

    /* One for each stream, so that no chunk waits for a later one. A long row's tables are large, so it has
     * one for all. */
    unsigned lane_count;
    struct rp_cuda_lane lanes[];
};

struct rp_cuda_transforms {
    struct rp_cuda_memory *memory;
    uint64_t batch_bytes;
    unsigned tracks;
    sem_t planners;
    pthread_mutex_t lock;
    struct rp_link all; /* the least recently released first */
};

void rp_cuda_transforms_init(struct rp_cuda_transforms *cache, struct rp_cuda_memory *memory,
                             uint64_t chunk_bytes, unsigned tracks);
void rp_cuda_transforms_destroy(struct rp_cuda_transforms *cache);

/* What a transform of this length counts for, which is known before it is made. */
uint64_t rp_cuda_transform_table_bytes(const struct rp_cuda_transforms *cache, uint64_t length,
                                       bool is_double);

/* Slow unless the cache has it. */
struct rp_cuda_transform *rp_cuda_transform_acquire(struct rp_cuda_transforms *cache, uint64_t length,
                                                    bool is_double, struct rp_error *error);
void rp_cuda_transform_release(struct rp_cuda_transforms *cache, struct rp_cuda_transform *transform);

/* The room that these rows need: whole batches. What lies beyond the last row does not matter, and
 * is lost. */
uint64_t rp_cuda_transform_bytes(const struct rp_cuda_transform *transform, uint64_t rows);

/* The forward transform. */
bool rp_cuda_transform_run(struct rp_cuda_transform *transform, void *data, uint64_t rows, void *work,
                           unsigned track, cudaStream_t stream, struct rp_error *error);
