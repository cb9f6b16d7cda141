#include "kernels/cuda/read_once.h"

constexpr unsigned BLOCK = 256, LOADS = 4;

static __global__ void read_kernel(const float4 *data, size_t count, float *sink)
{
    float sum = 0;
#pragma unroll
    for (unsigned load = 0; load < LOADS; load++) {
        const size_t i = (size_t(blockIdx.x) * LOADS + load) * BLOCK + threadIdx.x;
        const float4 quad = i < count ? data[i] : float4{};
        sum += quad.x + quad.y + quad.z + quad.w;
    }
    /* Never true of the benchmark's data, but the compiler cannot know that. */
    if (isnan(sum))
        *sink = sum;
}

void read_once(const void *data, size_t bytes, float *sink, cudaStream_t stream)
{
    const size_t count = bytes / sizeof(float4), blocks = (count + BLOCK * LOADS - 1) / (BLOCK * LOADS);
    read_kernel<<<blocks, BLOCK, 0, stream>>>(static_cast<const float4 *>(data), count, sink);
}
