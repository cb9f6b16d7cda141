/* Recognises the plans that a GPU runs in one pass. It lives beside the planner so that `explain` gives the
 * same answer on a machine with no GPU. */
#pragma once

#include "kernels/chain/plan.h"

#define RP_FUSED_SHORTEST 32
#define RP_FUSED_LONGEST 1024
#define RP_FUSED_MOST_COLUMNS 16 /* of a pick, which the kernel gathers in the room of one row */

/* The plan's steps by their part in the kernel, in order. Any but `rfft` may be NULL. */
struct rp_fusion {
    const struct rp_step *center; /* dc or detrend */
    const struct rp_step *window;
    const struct rp_step *rfft;     /* n is a power of two, and no shorter than the loaded row */
    struct rp_slice bins;           /* the slices after the transform, as one */
    const struct rp_step *spectrum; /* mul, mulconj or div, anywhere among those slices */
    struct rp_slice spectrum_bins;  /* the columns of its operand that meet `bins` */
    const struct rp_step *measure;  /* phase, abs or power */
    const struct rp_step *fit;      /* phasefit with no measure; or a plain linfit, after phase and unwrap */
    const struct rp_step *pick;
};

/* True when the fused kernel can run the whole plan. */
bool rp_fusion_of(const struct rp_plan *plan, struct rp_fusion *fusion);
