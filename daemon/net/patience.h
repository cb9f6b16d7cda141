/* Everything about a connection that depends on the time: its hello, its stalls, its jobs' deadlines, and the
 * slots that it keeps waiting. One timer serves them all. */
#pragma once

#include "daemon/engine/pool.h"

/* How long a slot may wait on its peer while others wait for room, and what its job is then told. */
#define RP_GRACE_NS (1000 * RP_NS_PER_MS)
extern const struct rp_error rp_evicted;

struct rp_connection;

/* There is one for each zone of the pool, or an old slot where nobody waits would shield those in the other.
 */
struct rp_holding {
    struct rp_connection *connection;
    struct rp_hold hold;
    bool offered; /* the pool has the hold, or its letter is on the way */
};

struct rp_patience {
    uv_timer_t timer;
    uint64_t armed_for_ns; /* 0 while it is stopped */
    uint64_t opened_ns;
    uint64_t stalled_ns; /* since when the peer has done nothing that was due; 0 while nothing is */
    struct rp_holding general, reserve;
};

void rp_patience_init(struct rp_connection *connection, uv_loop_t *loop);

/* Call it whenever the connection has done all that it can. */
void rp_patience_review(struct rp_connection *connection, bool peer_owes, bool moved);

/* Stops the clock. False if a letter is still due: the connection will be serviced once it has come. */
bool rp_patience_end(struct rp_connection *connection);
