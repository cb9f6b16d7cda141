/* The readiness probe: checks that each device works by running one tiny chunk on it. */
#pragma once

#include "daemon/engine/core/engine.h"

/* One device's part. */
struct rp_device_probe {
    struct rp_probe *probe;
    struct rp_route route;
    struct rp_queue queue;
    struct rp_submission submission;
    struct rp_message finished;
    float sample, result;
};

struct rp_probe {
    struct rp_engine *engine;
    struct rp_plan *plan;
    struct rp_program *_Atomic programs[RP_MAX_DEVICES];
    struct rp_device_probe checks[RP_MAX_DEVICES];

    pthread_mutex_t lock;
    pthread_cond_t answered;
    rp_device_set running, passed;
};

/* Slow. The mailbox is that of the loop on which probes end. Destroy it after a failure too. */
bool rp_probe_init(struct rp_probe *probe, struct rp_engine *engine, struct rp_mailbox *mailbox,
                   struct rp_error *error);
void rp_probe_destroy(struct rp_probe *probe);

/* True if each device has finished a chunk in the last second, or else computes a test chunk correctly within
 * two. It blocks, so do not call it on an event loop. */
bool rp_probe_devices(struct rp_probe *probe);

bool rp_probe_idle(struct rp_probe *probe);
