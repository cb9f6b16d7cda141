/* Moves a view's rows between the host and their packed form on the GPU. A pinned view's copy is only queued.
 * The driver stages any other, and the call may then last until the stream has caught up. A small chunk's
 * pinned views are copied by a kernel. */
#pragma once

#include "kernels/cuda/base/check.h"
#include "kernels/device.h"

bool rp_cuda_upload(const struct rp_view *view, enum rp_type type, void *packed, bool small,
                    cudaStream_t stream, struct rp_error *error);
bool rp_cuda_download(const struct rp_view *view, enum rp_type type, void *packed, bool small,
                      cudaStream_t stream, struct rp_error *error);
