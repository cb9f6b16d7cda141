/* The http: listeners: /healthz, /readyz and /metrics. They have threads of their own, and answer from before
 * the device is open until the last job has drained. */
#pragma once

#include "daemon/engine/probe.h"
#include "daemon/net/endpoint.h"

struct rp_http {
    struct rp_gate *gate;
    uint64_t restarts;
    /* Each is NULL until it exists. */
    _Atomic(struct rp_engine *) engine;
    _Atomic(struct rp_probe *) probe;

    struct MHD_Daemon *servers[RP_MAX_ENDPOINTS];
    size_t server_count;
};

/* Fill the first two fields beforehand. It serves its own copy of each socket. Stop it after a failure too.
 */
bool rp_http_start(struct rp_http *http, const struct rp_endpoints *endpoints, struct rp_error *error);
void rp_http_stop(struct rp_http *http);
