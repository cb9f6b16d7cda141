/* For the benchmark alone: the module does not hold it. */
#pragma once

#include <cuda_runtime_api.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Queues a kernel that only reads GPU memory: the floor for any pass over it. `bytes` is a multiple of 16. */
void read_once(const void *data, size_t bytes, float *sink, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
