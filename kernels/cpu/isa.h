/* The instruction sets that the tile code is built for. */
#pragma once

#include "kernels/cpu/base/program.h"

struct rp_isa {
    const char *name;
    bool (*is_present)(void);
    const struct rp_variant *variants[2]; /* indexed by rp_plan.is_double */
};

/* "auto" or NULL gives the best that the processor has. */
const struct rp_isa *rp_isa_find(const char *name, struct rp_error *error);

/* The next best that the processor has, or NULL. */
const struct rp_isa *rp_isa_narrower(const struct rp_isa *isa);

/* One lane, on any processor. */
const struct rp_isa *rp_isa_scalar(void);
