/* The first half of admission: finds a job's plan, and settles which axes its items lie on. */
#pragma once

#include "daemon/engine/job/job.h"

/* What the plan was made from. */
struct rp_plan_basis {
    struct rp_plan_request request;
    struct rp_offer offers[RP_MAX_OPERANDS + RP_MAX_KEPT];
    uint64_t operand_bytes[RP_MAX_OPERANDS]; /* of the job's own, as they are sent */
};

/* The job must have its shape, and the axes that its request names. Even after a failure it may hold parts.
 */
bool rp_job_find_plan(struct rp_job *job, const struct rp_job_request *request, struct rp_plan_basis *basis,
                      struct rp_error *error);
