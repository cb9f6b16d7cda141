/* Running a job, for the library's own callers. */
#pragma once

#include "client/lib/job/lifecycle.h"

/* Submits the job, and waits for it. */
rowpipe_result *rp_run_job(rowpipe_connection *connection, const struct rp_job_arguments *arguments,
                           rowpipe_error *error);
