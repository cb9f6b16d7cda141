/* What a step needs on the GPU beside its rows: a table of its own, or a library's plan. */
#pragma once

#include "kernels/cuda/device/program.h"

/* What its tables will take, before any is made. */
uint64_t rp_cuda_table_bytes(const struct rp_cuda_device *device, const struct rp_cuda_program *program);

/* Slow. After a failure, what was made is freed as usual. */
bool rp_cuda_tables_make(struct rp_cuda_device *device, struct rp_cuda_program *program,
                         struct rp_error *error);
void rp_cuda_tables_free(struct rp_cuda_device *device, struct rp_cuda_program *program);
