/* Checks a job's request and resolves it, before any data moves. */
#pragma once

#include "daemon/engine/job/job.h"

/* Fills in the job's plan, geometry, places and operands. Call rp_job_release afterwards, even after a
 * failure. */
bool rp_job_admit(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error);
void rp_job_release(struct rp_job *job);
