/* Acts on the wire's requests. */
#pragma once

#include "daemon/net/peer.h"

/* Takes the message that the peer's decoder has in flight. False if it costs the whole connection. */
bool rp_take_request(struct rp_peer *peer, struct rp_error *error);
