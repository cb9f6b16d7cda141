/* Decides how rows are run: by which variant, and in grains of what size. */
#pragma once

#include "kernels/cpu/base/program.h"
#include "kernels/cpu/isa.h"

/* A chunk is run in rounds, each of which ends before the next begins. One without planes has a single round,
 * whose units are its rows. A grain is the fewest units that a thread takes at a time. */
struct rp_cpu_work {
    struct rp_chunk *chunk;
    const struct rp_variant *variant;
    uint64_t units, grain_units, scratch_bytes;

    /* Only with planes: see passes.h. */
    enum {
        RP_BY_ROWS,
        RP_BY_ITEMS,
        RP_BORROWING,
        RP_DEINTERLEAVING,
        RP_BY_PASSES,
        RP_INTERLEAVING,
        RP_FOLDING
    } mode;
    size_t pass;
    unsigned phase;
    uint64_t workspace_bytes;
    char *workspace;
};

/* For so many rows of a program. Variants round differently, so it does not depend on what else
 * is running. */
const struct rp_variant *rp_cpu_choose_variant(const struct rp_isa *isa, const struct rp_cpu_program *program,
                                               uint64_t rows);
uint64_t rp_cpu_scratch_bytes(const struct rp_cpu_program *program, const struct rp_variant *variant,
                              uint64_t rows);
uint64_t rp_cpu_grain_rows(const struct rp_cpu_program *program, const struct rp_variant *variant,
                           bool is_frame_major);

/* Of a chunk without planes. */
struct rp_cpu_work rp_cpu_work_on_rows(const struct rp_isa *isa, struct rp_chunk *chunk);
/* Whether such work takes less than waking a thread for it. */
bool rp_cpu_work_is_brief(const struct rp_cpu_work *work);
