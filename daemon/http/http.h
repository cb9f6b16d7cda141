/* The http: listeners: jobs, probes and metrics. Each connection has a thread. They answer from before the
 * device is open until the last job has drained. */
#pragma once

#include "daemon/engine/probe.h"
#include "daemon/http/lobby.h"
#include "daemon/http/spool.h"
#include "daemon/net/endpoint.h"
#include "daemon/net/io_thread.h"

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
    struct rp_lobby lobby;
    struct MHD_Daemon *servers[RP_MAX_ENDPOINTS];
    size_t server_count;
};

/* Fill the first four fields beforehand. It serves its own copy of each socket. Stop it after a failure too,
 * and before the I/O threads. */
bool rp_http_start(struct rp_http *http, const struct rp_endpoints *endpoints, struct rp_error *error);
void rp_http_stop(struct rp_http *http);
