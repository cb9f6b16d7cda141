/* Accepts connections on one socket, and deals them to the I/O threads. */
#pragma once

#include "daemon/net/endpoint.h"
#include "daemon/net/io_thread.h"

struct rp_listener {
    int socket;
    enum rp_transport transport;
    struct rp_io_threads *threads;
    uv_poll_t poll;
    uv_timer_t pause;
    bool starved; /* accepting has been failing, and the log already says so */
};

bool rp_listener_start(struct rp_listener *listener, const struct rp_endpoint *endpoint,
                       struct rp_io_threads *threads, uv_loop_t *loop, struct rp_error *error);

/* The socket is left open. The struct must last until the loop has run again. */
void rp_listener_stop(struct rp_listener *listener);
