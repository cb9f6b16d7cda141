/* Adds a chunk's views to a sinogram, a row for each: see kernels/chain/tomography/centering.h. */
#pragma once

#include "kernels/cuda/primitives/launch.cuh"

extern "C" {
#include "kernels/chain/tomography/centering.h"
}

static bool keep_central_rows(rp_scan scan, rp_sample_bins bins, void *sinogram, const rp_cuda_rows &rows,
                              rp_error *error)
{
    const bool is_double = rows.is_double;
    const uint64_t view_bytes = scan.rows * scan.columns * rp_cuda_real_bytes(is_double);
    const char *views = static_cast<const char *>(rows.data);
    const Matrix<float> own(static_cast<float *>(sinogram) + rows.first * bins.count, bins.count);
    return fill(own, rows.count, rows.stream, error, [=] __device__(uint64_t view, int bin) {
        return rp_central_sample(&scan, views + view * view_bytes, is_double, bin * bins.width, bins.width);
    });
}
