/* The http: listeners: jobs, probes and metrics. Each connection has a thread. They answer from before the
 * device is open until the last job has drained. */
#pragma once

#include "daemon/engine/probe.h"
#include "daemon/http/connections.h"
#include "daemon/http/linger.h"
#include "daemon/http/spool.h"
#include "daemon/net/endpoint.h"
#include "daemon/net/io_thread.h"
#include "daemon/net/listener.h"

struct rp_http {
    const struct rp_config *config;
    struct rp_gate *gate;
    struct rp_io_threads *threads; /* started by the time that there is an engine */
    uint64_t restarts;
    /* Each is NULL until it exists. */
    _Atomic(struct rp_engine *) engine;
    _Atomic(struct rp_probe *) probe;
    /* Set it once the engine refuses jobs, to end those in hand as worth a retry. */
    _Atomic bool giving_up;

    _Atomic uint64_t in_hand; /* requests to run a job, from their headers until their answer has gone */
    _Atomic uint64_t turn;    /* which I/O thread has the next job */
    struct rp_spool_budget spools;
    struct rp_http_connections connections;
    struct MHD_Daemon *server;

    /* libmicrohttpd would close the connections that it has no room for, so a thread of ours accepts them. */
    pthread_t thread;
    bool has_loop, has_thread;
    uv_loop_t loop;
    struct rp_mailbox mailbox;
    struct rp_letter stop;
    struct rp_listener listeners[RP_MAX_ENDPOINTS];
    size_t listener_count;
    struct rp_lingering lingering;
};

/* Fill the first four fields beforehand. It serves its own copy of each socket. Stop it after a failure too,
 * and before the I/O threads. */
bool rp_http_start(struct rp_http *http, const struct rp_endpoints *endpoints, struct rp_error *error);
void rp_http_stop(struct rp_http *http);
