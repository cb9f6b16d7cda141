/* Differentiates a fit's formula. */
#pragma once

#include "kernels/chain/fits/fit.h"
#include "kernels/chain/plan.h"

/* Makes fit->program, which lasts as long as the plan, and fit->linear. The formula's values are numbers,
 * parameters and inputs, as the program's are. An error continues the sentence "step 3 (fit a*x) ...". */
bool rp_differentiate(const struct rp_formula *formula, struct rp_fit *fit, struct rp_plan *plan,
                      struct rp_error *error);
