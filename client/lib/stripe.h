/* A stripe is one socket's share of the jobs that are spread: it takes ranges, runs them as parts, and
 * reports.
 *
 * A worker's stripe never retries. It hands the range back, and is down until it has rested and is connected
 * again. While all are down, the caller's own connection stands in, with a job's usual retries, and its
 * failure is the job's. A worker also hands its ranges back if its daemon hangs while another is well. */
#pragma once

#include <pthread.h>

#include "client/lib/connection.h"
#include "client/lib/spread.h"

/* Enough that the socket never runs dry, and few enough that a slow daemon is not handed many. */
#define RP_STRIPE_PARTS 3

struct rp_part {
    rowpipe_job *job;
    struct rp_spread *spread;
    struct rp_range *range;
};

struct rp_stripe {
    struct rp_crew *crew;
    rowpipe_connection *connection;
    pthread_t thread;
    int bell; /* an eventfd that ends its wait */

    /* Its thread's own. */
    struct rp_part parts[RP_STRIPE_PARTS];
    bool has_dialled;
    unsigned setbacks; /* since a part last succeeded */
    uint64_t rest_ns;  /* when its rest ends, or 0 */

    /* Under the crew's lock. */
    size_t part_count;
    uint64_t waiting_since_ns; /* for its next part to end */
    bool is_down;
    bool is_hungry; /* it found no range, and wants its bell rung for the next */
    bool must_hang_up;
};

/* Takes note of the parts that have ended, and starts another if it is time. True if the connection should
 * now be advanced, and this called again. */
bool rp_stripe_serve(struct rp_stripe *stripe);

/* When a worker must be served again, even if nothing happens. */
uint64_t rp_stripe_due_ns(const struct rp_stripe *stripe);

void rp_stripe_wake(const struct rp_stripe *stripe);
