/* Turns chain text and the shapes of a job's arrays into a plan, or into an error that names the step and the
 * cause. */
#pragma once

#include "kernels/chain/plan.h"
#include "kernels/chain/request.h"

/* Free it with rp_plan_free. */
struct rp_plan *rp_plan_make(const struct rp_plan_request *request, struct rp_error *error);

/* Whether the chain must be given planes: a step takes them before `frames` has made any. False if it does
 * not parse. The presets may be NULL. */
bool rp_chain_needs_planes(const char *chain, const struct rp_presets *presets);
/* Whether it takes the rows of an array of two axes as planes of one row, so that they need not be named. */
bool rp_chain_takes_sinograms(const char *chain, const struct rp_presets *presets);
