/* Runs a plan with planes, in one of two ways.
 *
 * By items: a thread takes a few small planes through all the passes in its own scratch, so they stay in its
 * cache. By passes: all threads share each pass, or each phase of one, as a round. What a pass leaves for the
 * next then lies in the chunk's workspace, which a first round borrows. */
#pragma once

#include "kernels/cpu/device/work.h"

struct rp_program *rp_cpu_passes_prepare(const struct rp_plan *plan, uint64_t chunk_rows,
                                         const struct rp_isa *isa, unsigned threads, struct rp_budget *budget,
                                         struct rp_error *error);
void rp_cpu_passes_release(struct rp_program *program, struct rp_budget *budget);
/* What preparing would take of the budget. It takes none. */
uint64_t rp_cpu_passes_bytes(const struct rp_plan *plan, uint64_t chunk_rows, const struct rp_isa *isa,
                             unsigned threads, struct rp_budget *budget);
const struct rp_cpu_program *rp_cpu_last_pass(const struct rp_program *program);

struct rp_cpu_work rp_cpu_first_round(struct rp_chunk *chunk);
/* False if the chunk is done. */
bool rp_cpu_next_round(struct rp_cpu_work *work);
/* Runs whole grains of the round. */
void rp_cpu_run_round(const struct rp_cpu_work *work, uint64_t first, uint64_t units, void *scratch);
