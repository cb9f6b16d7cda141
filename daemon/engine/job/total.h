/* The `total` step's sum across chunks. */
#pragma once

#include "daemon/engine/job/chunk.h"

/* Adds a chunk's sums to the job's carry, and leaves the chunk with no result. Call it in row order, so that
 * a job always gives the same bits. After the last, the carry holds the total. */
void rp_add_to_total(struct rp_job_chunk *chunk);

/* Makes the total the job's result, through its last chunk. Only a copy to a device's memory is slow whatever
 * its size, or can set the error. */
void rp_place_total(struct rp_job_chunk *chunk, struct rp_error *error);
