/* Chooses the one device of a job that gathers, and counts its stores against limits.volumes there. */
#pragma once

#include "daemon/engine/job/job.h"

/* `planned` is what the job's plan was made from. A job whose stores are too large, but which could be run in
 * slabs, gets its `fitting_slices`. It then passes, so that its acceptance can tell the client, but has
 * already failed unless it is only to be explained. */
bool rp_place_stores(struct rp_job *job, const struct rp_plan_request *planned, rp_device_set allowed,
                     struct rp_error *error);

/* Harmless for a job that has no place. */
void rp_give_up_place(struct rp_job *job);
