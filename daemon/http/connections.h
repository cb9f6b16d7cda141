/* Each connection has a thread, so their number is bounded. At the bound, new clients wait in the kernel's
 * backlog, and connections that have gone a second without a request are closed to make room. */
#pragma once

#include <microhttpd.h>
#include <pthread.h>

#include "common/list.h"

/* How long a connection that has no job may be silent. */
#define RP_HTTP_IDLE_S 5U

struct rp_http_connections {
    unsigned most;
    _Atomic unsigned count;
    _Atomic unsigned queued; /* handed to libmicrohttpd, and not yet started by its thread */
    pthread_mutex_t lock;
    struct rp_link idle; /* silent, or slow with their headers; the earliest first */
};

/* There is room for these jobs, and for probes and refusals beside them. */
void rp_http_connections_init(struct rp_http_connections *connections, unsigned most_jobs);

/* Whether there is room for another now. If not, it closes those that it may. */
bool rp_http_connections_make_room(struct rp_http_connections *connections);

/* Takes the socket, and closes it if it cannot be served. */
void rp_http_connections_add(struct rp_http_connections *connections, struct MHD_Daemon *mhd, int socket);

/* Call it before MHD_stop_daemon, which frees queued connections on another thread without taking their lock.
 */
void rp_http_connections_await_queued(const struct rp_http_connections *connections);

/* Room is short, so an answer should close its connection. */
bool rp_http_connections_nearly_full(const struct rp_http_connections *connections);

/* For MHD_OPTION_NOTIFY_CONNECTION, with the connections as its context. */
void rp_http_connections_notify(void *context, struct MHD_Connection *connection, void **state,
                                enum MHD_ConnectionNotificationCode code);

/* False once a request's headers have come, and true again after its answer. */
void rp_http_connections_set_idle(struct rp_http_connections *connections, struct MHD_Connection *connection,
                                  bool idle);

static inline int rp_socket_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}
