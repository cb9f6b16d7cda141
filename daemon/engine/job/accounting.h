/* What is noted of a job as it goes: its timings and progress, the daemon's counters, and the trace. */
#pragma once

#include "daemon/engine/job/chunk.h"

/* A device has run the chunk. */
void rp_record_run(struct rp_job *job, const struct rp_job_chunk *chunk);

/* The chunk's planes, and all before them, are in the job's store. */
void rp_record_added(struct rp_job *job, const struct rp_job_chunk *chunk);

void rp_record_end(struct rp_job *job);
