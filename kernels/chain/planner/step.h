/* Plans one step of a chain: checks that it suits what the step before it gives, and applies its rule. */
#pragma once

#include "kernels/chain/plan.h"
#include "kernels/chain/request.h"

/* Fills plan->steps[index], and makes its output the plan's result. An error names the step. */
bool rp_plan_step(const struct rp_plan_request *request, struct rp_plan *plan, size_t index,
                  struct rp_error *error);

/* Fails if its size or its coordinates overflow. An error continues the sentence "the input ...". */
bool rp_check_form(const struct rp_form *form, struct rp_error *error);
