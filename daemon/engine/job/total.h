/* The `total` step's sum across chunks. */
#pragma once

#include "daemon/engine/job/chunk.h"

/* Adds a chunk's sums to the job's carry. Call it in row order, so that a job always gives the same bits. The
 * last chunk gets the total as its result, and the others are left with none.
 *
 * True if the finished total belongs in a device's memory: the caller must then copy it there from the
 * carry. */
bool rp_add_to_total(struct rp_job_chunk *chunk);
