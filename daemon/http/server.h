/* The http: listeners: jobs, probes and metrics. Each connection has a thread. They answer from before the
 * device is open until the last job has drained. */
#pragma once

#include "daemon/http/context.h"
#include "daemon/net/endpoint.h"
#include "daemon/net/listener.h"

struct rp_http_server {
    struct rp_http *http;
    struct MHD_Daemon *mhd;

    /* libmicrohttpd would close the connections that it has no room for, so a thread of ours accepts them. */
    pthread_t thread;
    bool has_loop, has_thread;
    uv_loop_t loop;
    struct rp_mailbox mailbox;
    struct rp_message stop;
    struct rp_listener listeners[RP_MAX_ENDPOINTS];
    size_t listener_count;
};

/* Fill the first four fields of `http` beforehand. It serves its own copy of each socket. Stop it after a
 * failure too, and before the I/O threads. */
bool rp_http_start(struct rp_http_server *server, struct rp_http *http, const struct rp_endpoints *endpoints,
                   struct rp_error *error);
void rp_http_stop(struct rp_http_server *server);
