/* The built-in models of `fit`. starts.h finds their starts. */
#pragma once

#include <strings.h>

#include "common/util.h"
#include "kernels/chain/fits/program.h"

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

/* In any letter case. NULL if there is none. */
static inline const struct rp_built_in_model *rp_find_built_in_model(const char *name)
{
    for (size_t i = 0; i < RP_COUNT(rp_built_in_models); i++)
        if (!strcasecmp(name, rp_built_in_models[i].name))
            return &rp_built_in_models[i];
    return NULL;
}
