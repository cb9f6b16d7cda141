/* Ending a client's jobs, and at last the client. */
#pragma once

#include "daemon/engine/client/client.h"

/* Fails every job. Those with a chunk on the device end later. */
void rp_client_fail_jobs(struct rp_client *client, const struct rp_error *cause);

/* Fails the jobs whose deadline has passed. */
void rp_client_expire_jobs(struct rp_client *client, uint64_t now_ns);

/* Fails the jobs that still need input. */
void rp_client_end_input(struct rp_client *client);

/* It must be idle, and the front end must have freed its chunks. */
void rp_client_destroy(struct rp_client *client);
