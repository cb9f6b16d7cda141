#include "client/lib/striping/stripe_pool.h"

#include <sys/eventfd.h>

void rp_stripe_wake(const struct rp_stripe *stripe)
{
    eventfd_write(stripe->wakeup, 1);
}

void rp_stripe_pool_wake_all(struct rp_stripe_pool *pool)
{
    for (unsigned i = 0; i < pool->worker_count; i++)
        rp_stripe_wake(&pool->workers[i]);
    rp_stripe_wake(&pool->fallback);
}

void rp_stripe_pool_enqueue(struct rp_stripe_pool *pool, struct rp_striped_job *striped)
{
    if (striped->is_stopped || rp_list_empty(&striped->waiting))
        return;
    if (rp_list_empty(&striped->turn))
        rp_list_append(&pool->queue, &striped->turn);
    for (unsigned i = 0; i <= pool->worker_count; i++) {
        struct rp_stripe *stripe = i < pool->worker_count ? &pool->workers[i] : &pool->fallback;
        if (stripe->wants_work)
            rp_stripe_wake(stripe);
        stripe->wants_work = false;
    }
}

void rp_stripe_pool_stop_job(struct rp_stripe_pool *pool, struct rp_striped_job *striped,
                             const struct rp_error *error)
{
    if (striped->is_stopped)
        return;
    striped->is_stopped = true;
    striped->error = *error;
    rp_list_remove(&striped->turn);
    rp_stripe_pool_wake_all(pool);
}
