/* What a job does with its result frames. False means that the daemon broke the wire's rules. */
#pragma once

#include "client/lib/job/job.h"

/* A frame has begun. */
bool rp_collect_rows(rowpipe_job *job, const Rowpipe__Rows *rows, struct rp_error *error);

/* Takes the part of its payload that has arrived, and says where the next goes. */
void rp_collect_payload(rowpipe_job *job);

/* The daemon says that the job succeeded. This also fails if a stream does not take its total. */
bool rp_collect_end(rowpipe_job *job, struct rp_error *error);

/* Takes a `progress` frame. */
bool rp_collect_progress(rowpipe_job *job, const Rowpipe__Progress *progress, struct rp_error *error);
