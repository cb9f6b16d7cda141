/* The neighbouring rows that a stencil reads. */
#pragma once

#include "daemon/engine/job/job.h"

/* The halo of these rows, cut short at the array's ends. */
struct rp_halo rp_halo_of(const struct rp_job *job, uint64_t first_row, uint64_t rows);

/* For a job in place: copies a chunk's halo to the start of its slot, before a neighbour can overwrite it.
 * Call it for each chunk just before it runs, in row order. The rows after the chunk are then still intact,
 * and those before it are in the job's carry. */
void rp_save_halo(const struct rp_job *job, uint64_t first_row, uint64_t rows, struct rp_slot *slot);
