/* The `total` step's sum across chunks. */
#pragma once

#include "daemon/engine/job/chunk.h"

/* Adds a chunk's sums to the job's carry, and leaves the chunk with no result. Call it in row order, so that
 * a job always gives the same bits. True once the carry holds the total. */
bool rp_add_to_total(struct rp_job_chunk *chunk);

/* Makes the total the job's result, through its last chunk. True if that belongs in a device's memory: the
 * caller must then copy it there from the carry. */
bool rp_place_total(struct rp_job_chunk *chunk);
