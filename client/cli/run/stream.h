/* Passes a prepared job through the library, as a stream from its readers to its writers. */
#pragma once

#include "client/cli/run/job_state.h"

bool job_stream_rows(struct file_job *job, struct rp_error *error);

bool job_inspect_row(struct file_job *job, struct rp_error *error);
