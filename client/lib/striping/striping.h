/* Runs a large job over several sockets and daemons, since one thread can fill only one socket.
 *
 * The job first asks its own session for the plan. Its rows are then divided into equal ranges, which the
 * pool's stripes take as they become free, and run as parts. The caller's thread does what must be done in
 * order, which is a stream's callbacks and the adding of totals, and ends the job. Everything here is for
 * that thread. */
#pragma once

#include "client/lib/striping/stripe_pool.h"

struct rp_striping {
    struct rp_splitter splitter; /* for the jobs to call */
    unsigned stripes;
    struct rp_stripe_pool *pool; /* NULL until the first striped job */
};

void rp_striping_init(struct rp_striping *striping, unsigned stripes);
void rp_striping_destroy(struct rp_striping *striping);

/* Does the caller's share of the work, and ends the jobs that are over. */
void rp_striping_advance(struct rp_striping *striping);

/* What the caller must wait for beside its socket: an eventfd, or -1 while no job is striped. */
int rp_striping_wakeup(struct rp_striping *striping);

/* Joins that eventfd and the socket's interest in one descriptor. */
rowpipe_interest rp_striping_interest(const struct rp_striping *striping, rowpipe_interest interest);

/* Each worker closes its socket when it is next idle, which frees the kept operands that it has sent. */
void rp_striping_hang_up(struct rp_striping *striping);
