/* The operations across rows. They carry values from one tile of a run to the next. */
#pragma once

#include "kernels/cpu/tile.h"

#define rp_stencil_carried PER_VARIANT(rp_stencil_carried)
#define rp_total_carried PER_VARIANT(rp_total_carried)

/* In vectors. `rows` is how many of the stencil's output the run wants. */
uint64_t rp_stencil_carried(const struct rp_step *step, uint64_t rows);
uint64_t rp_total_carried(const struct rp_step *step);
