/* Builds a kernel for one layout. That is a list of numbers from a checked plan: no text of a client's
 * reaches the compiler. It needs no GPU.
 *
 * NVRTC runs in a process of its own, since it takes over SIGTERM and SIGINT while it works, and cannot be
 * interrupted. */
#pragma once

#include "common/error.h"

#define RP_CUDA_COMPILER "rowpipe-nvrtc"
#define RP_CUDA_COMPILED_KERNEL "compiled_kernel"

struct rp_cuda_layout {
    const char *source; /* the embedded header that has the kernel; a literal */
    const int *words;   /* its RP_LAYOUT */
    size_t count;
};

/* Slow, but it gives up as soon as the descriptor `stop`, unless that is -1, is readable. `architecture` is
 * 90 for an H100. Returns machine code for free(). */
void *rp_cuda_compile(int stop, struct rp_cuda_layout layout, int architecture, size_t *bytes,
                      struct rp_error *error);
