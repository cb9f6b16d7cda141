#include "kernels/cuda/device/copy.h"

#include "kernels/cuda/base/kernels.h"

#define MOST_PITCH INT32_MAX

static cudaError_t copy_runs(struct rp_cuda_runs to, struct rp_cuda_runs from, uint64_t count, uint64_t bytes,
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

static cudaError_t copy_view(const struct rp_view *view, enum rp_type type, char *packed, bool uploads,
                             bool small, cudaStream_t stream)
{
    const enum cudaMemcpyKind kind = view->resident ? cudaMemcpyDeviceToDevice
                                     : uploads      ? cudaMemcpyHostToDevice
                                                    : cudaMemcpyDeviceToHost;
    const uint64_t size = rp_type_size(type);
    struct rp_block blocks[RP_SPAN_MAX_BLOCKS];
    const unsigned count = rp_span_blocks(&view->span, blocks);
    const bool by_kernel = small && (view->pinned || view->resident);

    void *data = view->data;
    cudaError_t status =
        by_kernel && view->pinned ? cudaHostGetDevicePointer(&data, view->data, 0) : cudaSuccess;
    for (const struct rp_block *block = blocks; block < blocks + count && status == cudaSuccess; block++) {
        const uint64_t bytes = block->run_length * size;
        const struct rp_cuda_runs outside = {(char *)data + block->offset * size, block->pitch * size},
                                  inside = {packed, bytes};
        const struct rp_cuda_runs to = uploads ? inside : outside;
        const struct rp_cuda_runs from = uploads ? outside : inside;
        status = by_kernel ? rp_cuda_copy_by_kernel(to, from, block->runs, bytes, stream)
                           : copy_runs(to, from, block->runs, bytes, kind, stream);
        packed += block->runs * bytes;
    }
    return status;
}

bool rp_cuda_upload(const struct rp_view *view, enum rp_type type, void *packed, bool small,
                    cudaStream_t stream, struct rp_error *error)
{
    return rp_cuda_check(copy_view(view, type, packed, true, small, stream), "upload rows", error);
}

bool rp_cuda_download(const struct rp_view *view, enum rp_type type, void *packed, bool small,
                      cudaStream_t stream, struct rp_error *error)
{
    return rp_cuda_check(copy_view(view, type, packed, false, small, stream), "download a result", error);
}
