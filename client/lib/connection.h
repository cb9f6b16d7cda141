/* The user's handle, and the event loop that runs on the user's thread inside the library's calls. */
#pragma once

#include "client/lib/job/session.h"
#include "client/lib/sequence/sequencer.h"

struct rowpipe_connection {
    struct rp_session session;
    struct rp_striping striping;
    struct rp_sequencer sequencer;
    struct rp_kept_set *kept; /* what the next job will be given */
    bool (*should_stop)(void *stop_context);
    void *stop_context;
    uint64_t last_job_ns; /* how long the last job took */
    void *spare_segments; /* a buffer that the last live input left for the next, or NULL */
};

/* Does all that needs no waiting. Call it after changing an exchange. */
void rp_connection_advance(rowpipe_connection *connection);

/* Waits for one event, and handles it. False if a signal was caught. */
bool rp_connection_run_once(rowpipe_connection *connection, uint64_t deadline_ns);

/* The same, where the eventfd `wakeup` is an event too. */
bool rp_connection_run_until_woken(rowpipe_connection *connection, int wakeup, uint64_t deadline_ns);

/* The same with no deadline. Fails if the daemon is silent and the caller's should_stop says to give up. */
bool rp_connection_run_or_give_up(rowpipe_connection *connection, struct rp_error *error);

/* Both run the loop until the exchange is idle. The first gives up as rowpipe_poll does. */
bool rp_connection_poll(rowpipe_connection *connection, struct rp_exchange *exchange, int timeout_ms);
void rp_connection_wait(rowpipe_connection *connection, struct rp_exchange *exchange);
