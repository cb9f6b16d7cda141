/* Checks the caller's arrays against each other and against the acceptance, and settles how each travels. */
#pragma once

#include "client/lib/job/job.h"

/* Lays out all the rows of a job whose input is described, in the order in which they lie. */
void rp_job_arrays_set_axes(rowpipe_job *job, struct rp_axes axes);

/* Takes the options' operands, and the memory of all the arrays. */
bool rp_job_arrays_attach(rowpipe_job *job, void *input, struct rp_error *error);

/* Gives a part the whole job's arrays, as ordinary memory: a region belongs to one socket. */
bool rp_job_arrays_borrow(rowpipe_job *part, const rowpipe_job *whole, struct rp_error *error);

void rp_job_arrays_destroy(rowpipe_job *job);

/* Fails if the daemon would have an operand read otherwise than its shape allows. */
bool rp_job_arrays_check_roles(const rowpipe_job *job, const Rowpipe__Acceptance *acceptance,
                               struct rp_error *error);

/* Finds the result its memory, once its form is known. */
bool rp_job_arrays_attach_result(rowpipe_job *job, struct rp_error *error);

/* From now on, its arrays in shared buffers travel in frames. */
void rp_job_arrays_leave_regions(rowpipe_job *job);

/* From now on, the rows of a Fortran job go in C order. */
void rp_job_arrays_transpose(rowpipe_job *job);
