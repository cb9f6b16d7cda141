/* Making, cancelling and destroying a job. */
#pragma once

#include "client/lib/job/job.h"

struct rp_row_range {
    uint64_t first, count;
};

/* The arguments that every way to start a job shares. */
struct rp_job_arguments {
    enum rp_job_kind kind;
    const char *chain;
    const rowpipe_array *input;
    int axis;
    const rowpipe_job_options *options;
    const rowpipe_stream *stream;
    const struct rp_row_range *rows; /* if not NULL, the job covers these alone */
    struct rp_row_range slab;        /* the slices that it makes; a count of 0 for all */
    bool reads_once;                 /* so a chain that needs a first look at the input is refused */
    uint64_t deadline_ns;            /* if not 0, in place of the options' */
};

/* Checks the arguments. The job is idle until its exchange is started. */
rowpipe_job *rp_job_create(struct rp_session *session, const struct rp_job_arguments *arguments,
                           struct rp_kept_set *kept, struct rp_error *error);

/* A job for these rows of one that has its plan, which it borrows. It may run on another session. */
rowpipe_job *rp_job_create_part(const rowpipe_job *whole, struct rp_session *session, uint64_t first_row,
                                uint64_t end_row, struct rp_error *error);

/* A job for the steps after the total of one that ran in parts. It writes to that job's result, or if that is
 * a stream's, to memory of its own. */
rowpipe_job *rp_job_create_rest(const rowpipe_job *whole, double *total, struct rp_error *error);

/* As rowpipe_cancel, but it sends nothing yet. */
void rp_job_cancel(rowpipe_job *job);

void rp_job_destroy(rowpipe_job *job);
void rp_jobs_destroy(struct rp_session *session);
