/* Everything about a job that can be checked and settled before any data moves. */
#pragma once

#include "daemon/engine/job.h"

/* Fills the job's plan, geometry, places and operands. Whether or not that succeeds, rp_dismiss gives them
 * back. */
bool rp_admit(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error);
void rp_dismiss(struct rp_job *job);
