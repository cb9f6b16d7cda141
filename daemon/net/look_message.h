/* Tells a client of the first look that its job needs. */
#pragma once

#include "daemon/engine/job/job.h"
#include "proto/frame.h"

struct rp_look_message {
    Rowpipe__Look look;
    Rowpipe__Finding finding;
};

/* Does nothing unless the job needs one. The acceptance has its roles, and will point into `room`. */
void rp_describe_look(Rowpipe__Acceptance *acceptance, struct rp_look_message *room,
                      const struct rp_job *job);
