/* What `rowpipe run` says of a finished job: its files, its values or its summary, or all that as JSON. */
#pragma once

#include "client/cli/run/job.h"

bool report_job(const struct file_job *job, struct rp_error *error);
