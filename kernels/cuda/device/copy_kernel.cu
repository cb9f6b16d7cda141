/* A copy engine serves its queue in order, so a small copy would wait there behind every large one. A kernel
 * that reads or writes pinned memory itself shares the bus with them instead. */
#include "kernels/cuda/base/kernels.h"

constexpr unsigned BLOCK = 256;

template <class Word>
static __global__ void copy_kernel(rp_cuda_runs to, rp_cuda_runs from, unsigned run_words, unsigned words)
{
    const unsigned i = blockIdx.x * BLOCK + threadIdx.x, run = i / run_words, word = i % run_words;
    if (i < words)
        reinterpret_cast<Word *>(to.data + run * to.pitch)[word] =
            reinterpret_cast<const Word *>(from.data + run * from.pitch)[word];
}

template <class Word>
static void copy_words(rp_cuda_runs to, rp_cuda_runs from, uint64_t count, uint64_t bytes,
                       cudaStream_t stream)
{
    const unsigned run_words = unsigned(bytes / sizeof(Word)), words = unsigned(count) * run_words;
    copy_kernel<Word><<<(words + BLOCK - 1) / BLOCK, BLOCK, 0, stream>>>(to, from, run_words, words);
}

cudaError_t rp_cuda_copy_by_kernel(rp_cuda_runs to, rp_cuda_runs from, uint64_t count, uint64_t bytes,
                                   cudaStream_t stream)
{
    const uint64_t alignment = uintptr_t(to.data) | uintptr_t(from.data) | to.pitch | from.pitch | bytes;
    if (alignment % sizeof(uint4) == 0)
        copy_words<uint4>(to, from, count, bytes, stream);
    else if (alignment % sizeof(uint32_t) == 0)
        copy_words<uint32_t>(to, from, count, bytes, stream);
    else
        copy_words<uint8_t>(to, from, count, bytes, stream);
    return cudaGetLastError();
}
