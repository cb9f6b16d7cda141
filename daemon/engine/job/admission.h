/* Everything about a job that can be checked and settled before any data moves. */
#pragma once

#include "daemon/engine/job/job.h"

/* Fills the job's plan, geometry, places and operands. Whether or not that succeeds, rp_job_release gives
 * them back. */
bool rp_job_admit(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error);
void rp_job_release(struct rp_job *job);
