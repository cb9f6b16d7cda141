/* Turns chain text and the shapes of a job's arrays into a plan, or into an error that names the step and the
 * cause. */
#pragma once

#include "kernels/chain/plan.h"
#include "kernels/chain/request.h"

/* Free it with rp_plan_free. */
struct rp_plan *rp_plan_make(const struct rp_plan_request *request, struct rp_error *error);
