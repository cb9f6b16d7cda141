/* Acts on the wire's requests. */
#pragma once

#include "daemon/net/connection.h"

/* Takes the message that the connection's decoder has in hand. False if it costs the whole connection. */
bool rp_take_request(struct rp_connection *connection, struct rp_error *error);
