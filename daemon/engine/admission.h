/* Everything about a job that can be checked and settled before any data moves. */
#pragma once

#include "daemon/engine/job.h"

/* Fills the job's plan, geometry and places. On failure too, `job->cached` is the caller's to give back. */
bool rp_admit(struct rp_job *job, const struct rp_job_request *request, struct rp_error *error);

/* The rows in a chunk of this plan, unless a job asks for fewer. */
uint64_t rp_chunk_rows(const struct rp_engine *engine, const struct rp_plan *plan);
