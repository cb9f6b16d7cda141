/* Builds the tile kernel for one layout. That is a list of numbers from a checked plan: no text of a client's
 * reaches the compiler. It needs no GPU. */
#pragma once

#include "common/error.h"

#define RP_CUDA_COMPILED_KERNEL "compiled_tile_kernel"

/* Slow. `architecture` is 90 for an H100. Returns machine code for free(). */
void *rp_cuda_compile(const int *layout, size_t count, int architecture, size_t *bytes,
                      struct rp_error *error);

/* embed.py writes these. */
extern const int rp_cuda_source_count;
extern const char *const rp_cuda_source_names[], *const rp_cuda_sources[];
