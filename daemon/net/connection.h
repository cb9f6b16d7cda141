/* The sockets of one event loop: reading and writing frames, back-pressure, and closing.
 *
 * A socket is polled, not made a libuv stream. A stream cannot see a hang-up while its reading is stopped,
 * and queues passed descriptors without bound. */
#pragma once

#include "daemon/engine/core/engine.h"
#include "daemon/net/auth.h"

/* Set the first three fields, and initialise the list. Only `load` may be used from another thread. */
struct rp_connection_set {
    struct rp_engine *engine;
    struct rp_auth *auth;
    struct rp_mailbox *mailbox;
    struct rp_link members;
    _Atomic uint64_t load; /* raise it before rp_connection_open; it falls when that connection has closed */
    bool had_event;        /* set by each event on a socket, for the loop's owner to clear */
};

/* Takes the socket, unless memory has run out. */
bool rp_connection_open(struct rp_connection_set *set, int socket, enum rp_transport transport);

/* Once the engine refuses jobs: closes the idle connections. The others close as they become idle. */
void rp_connections_drain(struct rp_connection_set *set);

/* Fails their jobs, tells the peers why, and closes each once the devices have finished with its jobs. */
void rp_connections_close(struct rp_connection_set *set, const struct rp_error *cause);

/* For those still closing when a device will never return their chunks: sends what is safe to send. */
void rp_connections_abort(struct rp_connection_set *set);
