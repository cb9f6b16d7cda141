/* Accepts connections on one socket, and deals them to the I/O threads. */
#pragma once

#include "daemon/net/io_thread.h"

struct rp_listener {
    int socket;
    struct rp_io_thread *threads;
    size_t thread_count;
    uv_poll_t poll;
    uv_timer_t pause;
    bool starved; /* accepting has been failing, and the log already says so */
};

/* Fill the first three fields beforehand. It runs until its handles are closed. */
bool rp_listener_start(struct rp_listener *listener, uv_loop_t *loop, struct rp_error *error);
