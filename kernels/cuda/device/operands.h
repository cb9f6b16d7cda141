/* Steps read an operand that differs from row to row as rows that lie end to end, in the working precision.
 * This lays it out so: once for a plan on rows, and for each pass that reads it of a plan on planes. */
#pragma once

#include "kernels/cuda/tile/segment.h"

/* The workspace that one of the plan's operands takes for `count` items: the buffers of rp_cuda_operand. */
struct rp_cuda_operand_needs {
    uint64_t arrived, data, doubles;
};

struct rp_cuda_operand_needs rp_cuda_operand_needs_of(const struct rp_plan *plan, size_t index,
                                                      uint64_t count);

/* The same for all of them together. */
uint64_t rp_cuda_operand_bytes(const struct rp_plan *plan, uint64_t count);

/* `pass` is NULL for a plan that has none. The rows are still the chunk's items. An operand that already lies
 * as it should is left there, and its pointer is changed. */
bool rp_cuda_load_operands(const struct rp_plan *plan, const struct rp_pass *pass, struct rp_cuda_rows *rows,
                           struct rp_error *error);
