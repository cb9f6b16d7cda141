/* A session is a channel, with what its daemon holds for it and the jobs that run on it. A rowpipe_connection
 * has one, and each of its worker stripes another. It belongs to one thread. */
#pragma once

#include "client/lib/memory/kept_operands.h"
#include "client/lib/memory/region.h"
#include "client/lib/transport/channel.h"

struct rp_session {
    struct rp_client_channel channel;
    struct rp_client_regions regions;
    struct rp_kept_operands kept;

    struct rp_link jobs;           /* from their creation until they are destroyed */
    uint64_t next_deadline_ns;     /* no job's deadline comes sooner */
    struct rp_client_region *ring; /* among the regions, from the first stream that uses one */
    uint64_t last_result_bytes;    /* of the last result that the library allocated */
};

/* Destroy it even after a failure, and only after its jobs. */
bool rp_session_init(struct rp_session *session, struct rp_error *error);
void rp_session_destroy(struct rp_session *session);
