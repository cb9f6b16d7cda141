/* fbp and fdk, as a step that gathers. An add filters views, and a fold back-projects them. */
#include "kernels/cuda/tomography/fbp.cuh"

#include "kernels/cuda/tomography/central_rows.cuh"

namespace
{

uint64_t slice_bytes(const rp_step *step, bool is_double)
{
    return step->scan->size * step->scan->size * rp_cuda_real_bytes(is_double);
}

/* They are cleared for their borders. */
uint64_t filtered_bytes(const rp_step *step, bool is_double)
{
    return filtered_samples(*step) * rp_cuda_real_bytes(is_double);
}

uint64_t store_bytes(const rp_step *step, bool is_double)
{
    return filtered_bytes(step, is_double) + step->scan->slices * slice_bytes(step, is_double);
}

bool add_views(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const rp_scan *scan = ready->step->scan;
    return keep_central_rows(*scan, rp_sample_bins_of(scan), rows->store->sample, *rows, error) &&
           filter_views(ready, rows, error);
}

/* Later steps may overwrite their input, so they get a copy. */
bool copy_slices(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const uint64_t bytes = slice_bytes(ready->step, rows->is_double);
    const char *volume =
        static_cast<const char *>(rows->source->data) + filtered_bytes(ready->step, rows->is_double);
    return rp_cuda_check(cudaMemcpyAsync(rows->spare, volume + rows->first * bytes, rows->count * bytes,
                                         cudaMemcpyDeviceToDevice, rows->stream),
                         "copy slices", error);
}

} // namespace

extern "C" const rp_cuda_gathering rp_cuda_fbp = {
    store_bytes, filtered_bytes, fill_ramp_table, ramp_work_bytes, add_views, back_project, copy_slices,
};
