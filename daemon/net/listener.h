/* Accepts connections on one socket. While there is no room for them, clients wait in the kernel's backlog.
 */
#pragma once

#include <uv.h>

#include "common/address.h"
#include "daemon/net/descriptors.h"

/* Where the connections go. Both functions run on the listener's loop. */
struct rp_acceptor {
    enum rp_descriptor_use use;
    bool (*has_room)(void *context);
    void (*take)(void *context, int socket, enum rp_transport transport);
};

struct rp_listener {
    int socket;
    enum rp_transport transport;
    const struct rp_acceptor *acceptor;
    void *context;
    uv_poll_t poll;
    uv_timer_t pause;
    bool starved; /* accepting has been failing, and the log already says so */
};

bool rp_listener_start(struct rp_listener *listener, int socket, enum rp_transport transport,
                       const struct rp_acceptor *acceptor, void *context, uv_loop_t *loop,
                       struct rp_error *error);

/* The socket is left open. The struct must last until the loop has run again. */
void rp_listener_stop(struct rp_listener *listener);
