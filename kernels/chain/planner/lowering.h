/* Turns the steps of a plan with planes into passes. */
#pragma once

#include "kernels/chain/pass.h"

/* Either end of the plan may be a plane that lies as (across, down). Sets the plan's passes, its cost and its
 * widest bytes. */
bool rp_lower_to_passes(struct rp_plan *plan, bool input_transposed, bool result_transposed,
                        struct rp_error *error);
