/* Solves Poisson's equation on a plane whose edges are mirrors, as kernels/chain/planes/unwrap2.h describes
 * it. It takes three phases of a kernel on whole planes. */
#pragma once

#include "kernels/cpu/planes/planes.h"

enum rp_poisson_phase { POISSON_TRANSFORM, POISSON_RECUR, POISSON_INVERT, POISSON_PHASES };

#define rp_poisson_prepare PER_VARIANT(rp_poisson_prepare)
#define rp_poisson_scratch_bytes PER_VARIANT(rp_poisson_scratch_bytes)
#define rp_poisson_parts PER_VARIANT(rp_poisson_parts)
#define rp_poisson_run PER_VARIANT(rp_poisson_run)

/* It takes the stage's tables. */
void rp_poisson_prepare(struct rp_cpu_program *program, struct rp_stage *stage);
uint64_t rp_poisson_scratch_bytes(const struct rp_form *plane);
uint64_t rp_poisson_parts(const struct rp_form *plane, enum rp_poisson_phase phase);
/* In the end, each sample of `solution` exceeds its neighbours by `source` in all. The scratch is aligned,
 * and the plane's parts share it. */
void rp_poisson_run(const struct rp_plane_part *part, enum rp_poisson_phase phase, const real *source,
                    real *solution, void *scratch);
