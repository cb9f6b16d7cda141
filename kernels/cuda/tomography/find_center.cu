/* The step `center`. The GPU gathers a sinogram, which is small, and the host searches it. */
#include "kernels/cuda/base/gathering.h"
#include "kernels/cuda/tomography/central_rows.cuh"

namespace
{

uint64_t store_bytes(const rp_step *step, bool)
{
    return rp_sinogram_bytes(step->scan);
}

bool add(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const rp_scan &scan = *ready->step->scan;
    return keep_central_rows(scan, {scan.columns, 1}, rows->store->data, *rows, error);
}

bool copy(void *to, const void *from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream, rp_error *error)
{
    return rp_cuda_check(cudaMemcpyAsync(to, from, bytes, kind, stream), "copy a sinogram", error) &&
           rp_cuda_check(cudaStreamSynchronize(stream), "copy a sinogram", error);
}

bool emit(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const rp_scan *scan = ready->step->scan;
    void *work = malloc(rp_centering_bytes(scan));
    if (!work)
        return rp_out_of_memory(error);
    double values[RP_CENTER_VALUES];
    const bool has_come =
        copy(work, rows->source->data, rp_sinogram_bytes(scan), cudaMemcpyDeviceToHost, rows->stream, error);
    if (has_come)
        rp_find_center(static_cast<const rp_geometry *>(rows->source->base.setup), work, values);
    free(work);
    if (!has_come)
        return false;
    if (rows->is_double)
        return copy(rows->spare, values, sizeof values, cudaMemcpyHostToDevice, rows->stream, error);
    float narrow[RP_CENTER_VALUES];
    for (int i = 0; i < RP_CENTER_VALUES; i++)
        narrow[i] = float(values[i]);
    return copy(rows->spare, narrow, sizeof narrow, cudaMemcpyHostToDevice, rows->stream, error);
}

} // namespace

extern "C" const rp_cuda_gathering rp_cuda_find_center = {store_bytes, nullptr, nullptr, nullptr,
                                                          add,         nullptr, emit};
