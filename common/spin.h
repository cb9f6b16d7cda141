/* Waking a thread takes about 10 us, which is much of a small job. So a thread that expects work polls
 * briefly before it sleeps, unless another thread needs its core. */
#pragma once

#include <poll.h>
#include <stdbool.h>

#include "common/util.h"

#define RP_SPIN_NS UINT64_C(200000)

/* It belongs to one thread at a time. */
struct rp_spinner {
    bool allowed;
    uint64_t from_ns, until_ns;
    uint64_t crowded_until_ns; /* no spinning until then, since another thread needed the core */
};

/* It is allowed on four cores or more, unless ROWPIPE_SPIN says "yes" or "no". */
void rp_spinner_init(struct rp_spinner *spinner);

/* Plans to spin for RP_SPIN_NS from this time, which may be yet to come. */
void rp_spin_from(struct rp_spinner *spinner, uint64_t from_ns);

/* One turn of a spin, which offers the core to other threads. False once it is time to sleep. */
bool rp_spin(struct rp_spinner *spinner);

/* As poll, but awake while a spin is planned. The deadline is UINT64_MAX for none. */
int rp_spin_poll(struct rp_spinner *spinner, struct pollfd *watches, nfds_t count, uint64_t deadline_ns);
