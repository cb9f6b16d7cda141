/* Runs one pass on some of a chunk's items. */
#pragma once

#include "kernels/cpu/base/program.h"

/* Items count from the first that the chunk holds, which may be of its halo. */
struct rp_items {
    uint64_t first, count;
};

/* Items that go through the passes together. */
struct rp_cpu_batch {
    const struct rp_chunk *chunk;
    struct rp_view input, result; /* the chunk's, or copies that stand for them */
    struct rp_items own;
    size_t first_pass, last_pass; /* the others only copy, and are left out */
    char *buffers[2];             /* an even pass writes to the first, and an odd one to the second */
    char *work;                   /* for kernels on whole planes */
};

/* Of all its own items. It has no buffers yet. */
struct rp_cpu_batch rp_cpu_batch_of(const struct rp_chunk *chunk);
/* Those whose results later passes need of this one. */
struct rp_items rp_cpu_batch_items(const struct rp_cpu_batch *batch, size_t pass);

/* How many parts each item has in a phase of this pass's program; 0 past its last. */
uint64_t rp_cpu_pass_parts(const struct rp_cpu_program *program, unsigned phase);

/* Both take a pass's program. Lines and parts count from those of the pass's first item. */
void rp_cpu_batch_run_lines(const struct rp_cpu_batch *batch, const struct rp_cpu_program *program,
                            const struct rp_variant *variant, uint64_t first, uint64_t lines, void *scratch);
/* The planes have `work_pitch` bytes of the batch's work each, or share it if that is 0. */
void rp_cpu_batch_run_parts(const struct rp_cpu_batch *batch, const struct rp_cpu_program *program,
                            unsigned phase, uint64_t first, uint64_t parts, uint64_t work_pitch);
