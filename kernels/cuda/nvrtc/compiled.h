/* The kernels that have been compiled for one layout each. One thread compiles them, while the interpreters
 * go on doing their work. It is safe across threads. */
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/nvrtc/compiler.h"
#include "kernels/device.h"

struct rp_cuda_compiled;

struct rp_cuda_compiled *rp_cuda_compiled_open(const struct rp_cuda_options *options, int architecture,
                                               int shared_bytes, struct rp_error *error);

void rp_cuda_compiled_close(struct rp_cuda_compiled *compiled);

/* Sets `kernel` if the layout has one, and otherwise to NULL. It asks for one once the work so far would have
 * repaid compiling. `samples` is that work, in samples of an ordinary segment. Only under RP_COMPILE_FIRST
 * does it wait, or fail. */
bool rp_cuda_compiled_find(struct rp_cuda_compiled *compiled, struct rp_cuda_layout layout, uint64_t samples,
                           void **kernel, struct rp_error *error);

bool rp_cuda_compiled_launch(const struct rp_cuda_compiled *compiled, void *kernel, unsigned blocks,
                             unsigned threads, unsigned shared_bytes, cudaStream_t stream, void *argument,
                             struct rp_error *error);
