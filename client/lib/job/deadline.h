/* Jobs' deadlines. The daemon ends a job that it has, and the library one that waits on this side. */
#pragma once

#include "client/lib/job/job.h"

void rp_deadline_start(rowpipe_job *job);

/* Makes the job expire now. */
void rp_deadline_expire_now(rowpipe_job *job);

/* What remains, as the wire tells it: 0 for no deadline. Fails if nothing does. */
bool rp_deadline_left(const rowpipe_job *job, uint32_t *left_ms, struct rp_error *error);

/* Says that the job has expired, and why its last attempt failed, if one has. */
void rp_deadline_explain(const rowpipe_job *job, struct rp_error *error);

/* Ends the jobs that have expired on this side. Fails if the daemon has not ended one within the grace
 * period: only closing the socket can end that. */
bool rp_deadlines_enforce(struct rp_session *session, struct rp_error *error);
