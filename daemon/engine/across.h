/* The engine's part in steps across rows, which no chunk can do alone. Both keep their state in the job's
 * `carry`. */
#pragma once

#include "daemon/engine/chunk.h"

uint64_t rp_carry_bytes(const struct rp_job *job);

/* A job in place copies each chunk's halo to its slot before a neighbour can overwrite that. Call it as each
 * chunk is about to run, in row order: the rows after it are then still whole, and those before it are in the
 * carry. */
void rp_save_halo(const struct rp_job_chunk *chunk);

/* Adds a chunk's sum to the carry, in row order, so that a job always gives the same bits. The job's last
 * chunk gets the total as its result; the others are left with none. */
void rp_add_to_total(struct rp_job_chunk *chunk);
