/* What all HTTP requests share. */
#pragma once

#include "daemon/engine/core/probe.h"
#include "daemon/http/connections.h"
#include "daemon/http/linger.h"
#include "daemon/http/spool.h"
#include "daemon/net/io_thread.h"

struct rp_http {
    const struct rp_config *config;
    struct rp_auth *auth;
    struct rp_io_threads *threads; /* started by the time that there is an engine */
    uint64_t restarts;
    /* Each is NULL until it exists. */
    _Atomic(struct rp_engine *) engine;
    _Atomic(struct rp_probe *) probe;
    /* Set it once the engine refuses jobs, to fail those in flight as retryable. */
    _Atomic bool failing_jobs;

    _Atomic uint64_t in_flight; /* requests to run a job, from their headers until their answer has gone */
    _Atomic uint64_t turn;      /* which I/O thread has the next job */
    struct rp_spool_budget spools;
    struct rp_http_connections connections;
    struct rp_lingering lingering;
};
