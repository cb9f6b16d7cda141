/* Reports a connection's slots to the pool once they have waited too long on the peer, and ends their jobs if
 * the pool needs the room. */
#pragma once

#include "daemon/net/peer.h"

/* There is one for each zone of the pool. Otherwise an old slot in a zone where nobody waits would hide the
 * stalled slots in the other. */
struct rp_zone_watch {
    struct rp_peer *peer;
    struct rp_stalled_slot stall;
    bool reported; /* the pool has the stall, or its message is on the way */
};

struct rp_eviction {
    struct rp_zone_watch zones[3];
};

void rp_eviction_init(struct rp_eviction *eviction, struct rp_peer *peer);

/* Reports the slots that are overdue. Returns when the next will be, or UINT64_MAX. */
uint64_t rp_eviction_review(struct rp_eviction *eviction, uint64_t now_ns);

/* Withdraws the reports. False if a message is still due: the client is woken once it has come. */
bool rp_eviction_stop(struct rp_eviction *eviction);
