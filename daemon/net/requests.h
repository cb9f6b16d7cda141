/* Acts on the wire's requests. */
#pragma once

#include "daemon/net/peer.h"

/* Handles the request that the peer's decoder has just read. False if the connection must close. */
bool rp_take_request(struct rp_peer *peer, struct rp_error *error);
