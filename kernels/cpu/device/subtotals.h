/* A total that threads share. Each grain has a sum of its own, and those are added in order, so the result
 * does not depend on who took which. */
#pragma once

#include "kernels/cpu/device/work.h"

struct rp_subtotals;

/* NULL when memory runs out. The caller frees it. */
struct rp_subtotals *rp_subtotals_make(const struct rp_chunk *chunk, uint64_t grains);
/* As rp_variant.run, for whole grains. */
void rp_subtotals_run(struct rp_subtotals *subtotals, const struct rp_cpu_work *work, uint64_t first,
                      uint64_t rows, void *scratch);
/* Into the chunk's result. */
void rp_subtotals_add(const struct rp_subtotals *subtotals, const struct rp_chunk *chunk);
