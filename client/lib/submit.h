/* Running a job, for the library's own callers. */
#pragma once

#include "client/lib/job/lifecycle.h"

/* The job may name these kept operands. */
rowpipe_job *rp_submit_job(rowpipe_connection *connection, const struct rp_job_arguments *arguments,
                           struct rp_kept_set *kept, rowpipe_error *error);

/* Submits the job with the connection's own, and waits for it. */
rowpipe_result *rp_run_job(rowpipe_connection *connection, const struct rp_job_arguments *arguments,
                           rowpipe_error *error);
