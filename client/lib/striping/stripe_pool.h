/* What the stripes of one connection share: a queue of striped jobs, and each other's health. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "client/lib/striping/striped_job.h"

/* Enough that the socket is never idle, and few enough that a slow daemon is not handed many. */
#define RP_STRIPE_PARTS 3

/* A range that is running, as the job `job`. */
struct rp_stripe_part {
    rowpipe_job *job;
    struct rp_striped_job *striped;
    struct rp_range *range;
};

/* One socket that takes ranges. */
struct rp_stripe {
    struct rp_stripe_pool *pool;
    struct rp_session *session;
    pthread_t thread;
    int wakeup; /* an eventfd that ends its wait */

    /* Used only by its thread. */
    struct rp_stripe_part parts[RP_STRIPE_PARTS];
    bool has_dialled;
    unsigned backoffs;         /* since a part last succeeded */
    uint64_t backoff_until_ns; /* when its backoff ends, or 0 */

    /* Under the pool's lock. */
    size_t part_count;
    uint64_t waiting_since_ns; /* for its next part to end */
    bool is_down;
    bool wants_work; /* it found no range, and must be woken for the next */
    bool must_hang_up;
};

struct rp_stripe_pool {
    pid_t process;             /* in which its threads run */
    struct rp_stripe fallback; /* the caller's own session, which takes ranges while all workers are down */
    struct rp_link jobs;       /* used only by the caller's thread */
    int watcher; /* an epoll of the fallback's eventfd and socket, for rowpipe_connection_interest */

    pthread_mutex_t lock;
    struct rp_link queue; /* of the striped jobs that have a range waiting */
    unsigned worker_count, down_count;
    bool is_stopping;
    struct rp_stripe workers[];
};

void rp_stripe_wake(const struct rp_stripe *stripe);

/* The rest need the lock. */

void rp_stripe_pool_wake_all(struct rp_stripe_pool *pool);

/* Queues the job if a range of it is waiting, and wakes the stripes that want work. */
void rp_stripe_pool_enqueue(struct rp_stripe_pool *pool, struct rp_striped_job *striped);

/* Starts no more of the job's ranges, and has the stripes cancel the running ones. The first error is kept.
 */
void rp_stripe_pool_stop_job(struct rp_stripe_pool *pool, struct rp_striped_job *striped,
                             const struct rp_error *error);
