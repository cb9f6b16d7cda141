/* The built-in models of `fit`. fit_guess.h finds their starts. */
#pragma once

#include <stddef.h>

#include "kernels/chain/fits/fit_program.h"

struct rp_built_in_model {
    enum rp_fit_model model;
    const char *name, *formula;
};

/* Each names its parameters in the order of its columns. */
static const struct rp_built_in_model rp_built_in_models[] = {
    {RP_FIT_GAUSS, "gauss", "amplitude * exp((x - center)^2 * (-0.5 / sigma^2)) + offset"},
    {RP_FIT_LORENTZ, "lorentz", "amplitude * (1 / (1 + (x - center)^2 * (4 / width^2))) + offset"},
    {RP_FIT_DECAY, "decay", "amplitude * exp(x * (-1 / tau)) + offset"},
    {RP_FIT_SINE, "sine", "amplitude * cos(2 * pi * freq * x + phase) + offset"},
    {RP_FIT_SPOT, "spot",
     "amplitude * exp(((x - center_x)^2 + (y - center_y)^2) * (-0.5 / sigma^2)) + offset"},
};
