/* Drives a job from its request to its status. Every event in its life is handled here, on its client's
 * thread. */
#pragma once

#include "daemon/engine/job/chunk.h"

/* A job that awaits room is refused as busy, and will be taken once other jobs' volumes are gone. */
enum rp_opening { RP_JOB_OPENED, RP_JOB_REFUSED, RP_JOB_AWAITS_ROOM };

/* Refuses the job, or else calls the front end's `accepted` now and its `ended` at the end, which may also be
 * now. */
enum rp_opening rp_job_open(struct rp_client *client, const struct rp_job_request *request,
                            struct rp_error *error);

/* The job ends, which frees it, as soon as no other thread uses any part of it. The first cause is the one
 * reported. */
void rp_job_fail(struct rp_job *job, const struct rp_error *cause);

/* Makes a chunk of the job's next rows. See rp_chunk_cut. */
struct rp_job_chunk *rp_job_add_chunk(struct rp_job *job, uint64_t rows, const uint64_t *ring_offsets,
                                      struct rp_error *error);

/* For the intake, once a frame's whole payload has arrived. */
void rp_job_operand_came(struct rp_job_operand *operand);
void rp_job_rows_came(struct rp_job_chunk *chunk);

/* Runs the work on a worker thread. The job and all its chunks last until it has finished, even if the job
 * fails. */
void rp_job_start_work(struct rp_job_work *work);
