/* How both devices compute `welch`. Each window loses its mean, is multiplied by its weights, and goes
 * through a complex transform. The bins' powers are then added up.
 *
 * A real row's windows go in pairs, as the two parts of one transform. They need not be told apart again,
 * since the powers of its bins k and n - k add up to the pair's one-sided power at k. */
#pragma once

#include <math.h>

#include "common/util.h"
#include "kernels/chain/plan.h"

/* For one row. */
static inline uint64_t rp_welch_transforms(const struct rp_step *step)
{
    return step->in.is_complex ? step->welch.windows : rp_divide_up(step->welch.windows, 2);
}

/* What turns the sum of the windows' powers into a two-sided density. */
static inline double rp_welch_scale(const struct rp_step *step)
{
    const double energy = rp_window_energy(&step->welch.window, step->transform.n);
    return fabs(step->in.step) / (energy * (double)step->welch.windows);
}
