/* Tells whether the device works, by having it run something. */
#pragma once

#include "daemon/engine/engine.h"

struct rp_probe {
    struct rp_engine *engine;
    struct rp_plan *plan;
    struct rp_program *program;
    struct rp_queue queue;
    struct rp_ticket ticket;
    struct rp_letter finished;
    float sample, result;

    pthread_mutex_t lock;
    pthread_cond_t answered;
    bool running, passed;
};

/* Slow. The mailbox is that of the loop on which probes end. Destroy it after a failure too. */
bool rp_probe_init(struct rp_probe *probe, struct rp_engine *engine, struct rp_mailbox *mailbox,
                   struct rp_error *error);
void rp_probe_destroy(struct rp_probe *probe);

/* True if the device has finished a chunk in the last second, or else now runs one rightly within two. It
 * blocks, so it is not for an event loop. */
bool rp_probe_device(struct rp_probe *probe);

bool rp_probe_idle(struct rp_probe *probe);
