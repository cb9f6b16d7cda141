/* What follows from the steps of a plan that works on rows: a whole chain's, or one pass's. */
#pragma once

#include "kernels/chain/plan.h"

/* Narrows the operation's traits by the step's arguments, and adds the step to the plan's sums. */
void rp_row_plan_add(struct rp_plan *plan, struct rp_step *step);
/* Sets its load, its result's type, its widest bytes and its costs. */
void rp_row_plan_finish(struct rp_plan *plan);
