/* A job's stores, and the order of its chunks that kernels/chain/gather.h promises the devices. */
#pragma once

#include "daemon/engine/job/job.h"

/* Whether the job holds a store that it has finished with, or lacks one that it needs now. */
bool rp_stores_are_due(const struct rp_job *job, bool is_ending);

/* Closes and opens them on a worker thread, and then calls `done` with the job's gathering.work. The job must
 * have its program and its operands. */
void rp_stores_update(struct rp_job *job, bool is_ending, uv_after_work_cb done);
/* Call it first in `done`. NULL, or why a store could not be opened. */
const struct rp_error *rp_stores_updated(struct rp_job *job);

/* Whether the store has room for the planes before this one. True for a plan that does not gather. */
bool rp_may_add_up_to(const struct rp_job *job, uint64_t end_row);

/* How many units the next chunk should fold, from gathering.next_unit on; 0 if it must wait. */
uint64_t rp_next_fold_units(const struct rp_job *job);

/* Moves on from each batch that has been added and folded. True if it did. */
bool rp_retire_batches(struct rp_job *job);

/* Whether the store is ready to emit. */
bool rp_has_folded_all(const struct rp_job *job);

/* The estimated cost of all the job's chunks. */
double rp_job_cost(const struct rp_job *job);

/* If the running part's step reviews its planes, a worker does so while items are emitted, and calls `done`.
 * No store may be updated until that has cleared gathering.reviewed. */
void rp_review_start(struct rp_job *job, uv_after_work_cb done);
