/* Turns chain text, a type and a row length into a plan, or into an error that names the step and the cause.
 */
#pragma once

#include "kernels/chain/plan.h"

/* The values are those of Precision in rowpipe.proto. */
enum rp_precision { RP_BY_TYPE, RP_SINGLE, RP_DOUBLE };

struct rp_plan_request {
    const char *chain;
    enum rp_type type;
    uint64_t length;
    enum rp_precision precision;
    size_t max_steps; /* 0 for no limit */
};

struct rp_plan *rp_plan_make(const struct rp_plan_request *request, struct rp_error *error);
void rp_plan_free(struct rp_plan *plan);
