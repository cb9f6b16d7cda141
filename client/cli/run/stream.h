/* Passes a prepared job through the library, as a stream from its readers to its writers. */
#pragma once

#include "client/cli/run/job_state.h"

bool job_stream_rows(struct file_job *job, struct rp_error *error);

bool job_inspect_row(struct file_job *job, struct rp_error *error);

/* How many threads may read its file, or 0 for the caller's alone. */
size_t job_read_threads(const struct file_job *job);
