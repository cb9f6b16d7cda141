/* How many of a plan's rows make a chunk. */
#pragma once

#include "daemon/engine/job/job.h"

/* Refuses a plan whose single row is too large. The functions below need a plan that has passed. */
bool rp_check_row_fits(const struct rp_engine *engine, const struct rp_plan *plan, struct rp_error *error);

/* Whether its slots lie in the pool's overflow. All of a job's do or none, since a chunk that holds room in
 * one part of the pool may be waiting for the chunks before it. */
bool rp_job_overflows(const struct rp_job *job);

/* Without its halo, and unless a job asks for fewer. */
uint64_t rp_chunk_rows(const struct rp_engine *engine, const struct rp_cached_plan *part);

/* Of planes whose samples alternate with those of `inner` - 1 others. */
uint64_t rp_planes_in_cache_line(uint64_t inner, enum rp_type type);

/* How many of a job's chunks may be in flight at once. */
uint64_t rp_chunk_window(const struct rp_engine *engine);

/* Sets the chunk_rows and tail_rows of a job that these devices may run. `most_rows` is the client's own
 * limit, or 0. */
void rp_size_chunks(struct rp_job *job, rp_device_set allowed, uint64_t most_rows);

/* Of the chunk that begins at the job's next_row. It depends on the job alone, never on timing. */
uint64_t rp_next_chunk_rows(const struct rp_job *job);
