/* Arrays in a GPU's memory. The allocation that holds one becomes a region when a job first uses it, and
 * stays one for later jobs, until it is found to have been freed or its room is needed. */
#pragma once

#include "client/lib/job.h"

/* If the port's data is on a GPU, this gives it its region, and waits for the job's stream. */
bool rp_resident_attach(rowpipe_job *job, struct rp_port *port, const char *name, struct rp_error *error);

/* Before a region is offered: unshares the allocation longest unused, if the daemon would take no more. False
 * if that has to wait for a request to leave. */
bool rp_resident_make_room(rowpipe_connection *connection);

static inline bool rp_port_is_resident(const struct rp_port *port)
{
    return port->region && port->region->on_gpu;
}
