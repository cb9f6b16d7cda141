/* Finds what is probably a mistake in a valid job. */
#pragma once

#include "common/notes.h"
#include "kernels/chain/plan.h"

/* Adds the notes on a plan that runs along `axis` of an array of this shape. One plan serves many shapes, so
 * they are not part of it. */
void rp_plan_notes(const struct rp_plan *plan, const struct rp_shape *shape, unsigned axis,
                   struct rp_notes *notes);
