/* A range of a job's rows, and the memory that it has of its own. Most need none: a part sends its rows from
 * the caller's array, and receives into the result. But a range holds
 *
 * - in a stream, its rows and their result, which lets it be retried although a pipe cannot be read again;
 * - in place, its halo, which its neighbours will overwrite;
 * - under a total, its sums.
 */
#pragma once

#include "client/lib/job/job.h"

struct rp_range {
    struct rp_link link; /* while it waits for a stripe */
    uint64_t first, end;
    unsigned failures;
    bool is_done;

    uint64_t low, high;         /* its rows with their halo */
    struct rp_scratch *sources; /* a stream's: the input, then each operand */
    struct rp_scratch before, after;
    struct rp_scratch result;
};

/* The size of a total's sums, which are doubles. */
uint64_t rp_range_sums_bytes(const rowpipe_job *job);

/* On the caller's thread, and in order. The first gathers what the range must hold. The second writes a
 * stream's piece, or adds to `sums`. Both fail with the job's `failure`. */
bool rp_range_fill(struct rp_range *range, rowpipe_job *job);
bool rp_range_retire(struct rp_range *range, rowpipe_job *job, double *sums);

/* Turns all the ranges' sums into the job's total. */
void rp_range_finish_total(const rowpipe_job *job, double *sums);

/* Make the job's result: of its total, or of the job that has run its rest on that. */
bool rp_range_deliver_total(rowpipe_job *job, double *sums);
bool rp_range_deliver_rest(rowpipe_job *job, const rowpipe_job *rest);

/* On a stripe's thread. */
rowpipe_job *rp_range_create_part(struct rp_range *range, const rowpipe_job *job, struct rp_session *session,
                                  struct rp_error *error);

void rp_range_destroy(struct rp_range *range, const rowpipe_job *job);
