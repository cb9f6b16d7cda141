/* Whether a job is worth striping, and how its rows are divided into ranges. */
#pragma once

#include "client/lib/job/job.h"

struct rp_partition {
    uint64_t range_rows; /* 0 if the job cannot be divided */
    uint64_t ring_size;  /* how many ranges exist at once */
};

/* Whether the job is large enough, as far as is known so far, or is a stream that may pause. If so, it asks
 * for the plan first. */
bool rp_partition_may_help(const rowpipe_job *job, unsigned stripes);

/* For a job that has its plan. */
struct rp_partition rp_partition_choose(const rowpipe_job *job, unsigned stripes);
