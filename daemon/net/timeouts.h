/* A connection's two time limits, for its hello and for making progress. Their timer also serves whatever
 * else is due at a set time. */
#pragma once

#include "daemon/net/peer.h"

struct rp_timeouts {
    const struct rp_peer *peer;
    uv_timer_t timer;
    uint64_t armed_for_ns; /* 0 while it is stopped */
    uint64_t opened_ns;
    uint64_t stalled_ns; /* since when the peer has done nothing that was due; 0 while nothing is */
};

void rp_timeouts_init(struct rp_timeouts *timeouts, const struct rp_peer *peer, uv_loop_t *loop);

/* `peer_owes`: it is the peer's turn to send or to read. `moved`: bytes have passed since the last call. */
void rp_timeouts_note_progress(struct rp_timeouts *timeouts, bool peer_owes, bool moved, uint64_t now_ns);

/* Has `on_timer` called no later than the first limit, or than `other_due_ns`, which is UINT64_MAX for
 * never. */
void rp_timeouts_arm(struct rp_timeouts *timeouts, uint64_t other_due_ns, uint64_t now_ns,
                     uv_timer_cb on_timer);

/* Call it from `on_timer`. False if a limit has passed. */
bool rp_timeouts_check(struct rp_timeouts *timeouts, uint64_t now_ns, struct rp_error *error);
