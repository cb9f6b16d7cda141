#include "kernels/cuda/copy.h"

#define MOST_PITCH INT32_MAX

/* Runs of bytes, `pitch` apart. */
struct runs {
    char *data;
    uint64_t pitch;
};

static cudaError_t copy_runs(struct runs to, struct runs from, uint64_t count, uint64_t bytes,
                             enum cudaMemcpyKind kind, cudaStream_t stream)
{
    if (count > 1 && to.pitch <= MOST_PITCH && from.pitch <= MOST_PITCH)
        return cudaMemcpy2DAsync(to.data, to.pitch, from.data, from.pitch, bytes, count, kind, stream);

    /* Runs that are gigabytes apart are few. */
    cudaError_t status = cudaSuccess;
    for (uint64_t run = 0; run < count && status == cudaSuccess; run++)
        status = cudaMemcpyAsync(to.data + run * to.pitch, from.data + run * from.pitch, bytes, kind, stream);
    return status;
}

static cudaError_t copy_view(const struct rp_view *view, enum rp_type type, char *packed,
                             enum cudaMemcpyKind kind, cudaStream_t stream)
{
    const uint64_t size = rp_type_size(type);
    struct rp_block blocks[RP_SPAN_MAX_BLOCKS];
    const unsigned count = rp_span_blocks(&view->span, blocks);

    cudaError_t status = cudaSuccess;
    for (const struct rp_block *block = blocks; block < blocks + count && status == cudaSuccess; block++) {
        const uint64_t bytes = block->run_length * size;
        const struct runs host = {(char *)view->data + block->offset * size, block->pitch * size};
        const struct runs gpu = {packed, bytes};
        status = kind == cudaMemcpyHostToDevice ? copy_runs(gpu, host, block->runs, bytes, kind, stream)
                                                : copy_runs(host, gpu, block->runs, bytes, kind, stream);
        packed += block->runs * bytes;
    }
    return status;
}

bool rp_cuda_upload(const struct rp_view *view, enum rp_type type, void *packed, cudaStream_t stream,
                    struct rp_error *error)
{
    return rp_cuda_check(copy_view(view, type, packed, cudaMemcpyHostToDevice, stream), "upload rows", error);
}

bool rp_cuda_download(const struct rp_view *view, enum rp_type type, void *packed, cudaStream_t stream,
                      struct rp_error *error)
{
    return rp_cuda_check(copy_view(view, type, packed, cudaMemcpyDeviceToHost, stream), "download a result",
                         error);
}
