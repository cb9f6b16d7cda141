/* One input's way through `rowpipe run`: from its file, through the chain, into files, a summary or both. */
#pragma once

#include "client/cli/run/job_state.h"

/* Begin with one of these, and close the job even if it fails. The second stops once it has the plan. */
bool job_compute(struct file_job *job, struct rp_error *error);
bool job_plan(struct file_job *job, struct rp_error *error);

/* After job_compute: fails if a live input stopped short, though what was done has been kept. */
bool job_check_complete(struct file_job *job, struct rp_error *error);

/* After job_plan: the row that --row names, or one with a signal, after every step. */
bool job_inspect(struct file_job *job, struct rp_error *error);

/* On its files and its plan. */
struct rp_notes job_notes(const struct file_job *job);

void job_close(struct file_job *job);
