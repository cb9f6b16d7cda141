/* Closing a socket with bytes unread resets it, and a client that is still sending then loses its answer. So
 * the rest of a refused body is read and thrown away, on a loop, where it costs no thread. */
#pragma once

#include "daemon/base/mailbox.h"

/* Set the first two fields, and initialise the list. */
struct rp_lingering {
    struct rp_mailbox *mailbox;
    uint64_t most_ms;
    struct rp_link sockets;
};

/* From any thread. It reads a copy of the socket until the client closes or falls silent, or for most_ms. */
void rp_linger(struct rp_lingering *lingering, int socket);

/* On the mailbox's loop. */
void rp_lingering_close(struct rp_lingering *lingering);
