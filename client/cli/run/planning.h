/* The first stage of a job: it opens the input, finds the daemon, and settles the axes, the coordinates and
 * the order in which the array is sent. */
#pragma once

#include "client/cli/run/job_state.h"

bool job_open_and_plan(struct file_job *job, struct rp_error *error);
