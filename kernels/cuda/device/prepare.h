/* Makes a plan into a program, within the GPU's budget. */
#pragma once

#include "kernels/cuda/device/program.h"

/* As rp_device_ops.runs_directly. */
bool rp_cuda_runs_directly(const struct rp_cuda_device *device, const struct rp_plan *plan, bool in_rows);

struct rp_cuda_program *rp_cuda_program_make(struct rp_cuda_device *device, const struct rp_plan *plan,
                                             uint64_t chunk_rows, struct rp_error *error);
void rp_cuda_program_free(struct rp_cuda_device *device, struct rp_cuda_program *program);

/* See rp_device_ops.store_room. */
uint64_t rp_cuda_store_room(struct rp_cuda_device *device, const struct rp_plan *plan);
