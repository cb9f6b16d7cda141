#include "client/lib/striping/striping.h"

#include <sys/epoll.h>
#include <unistd.h>

#include "client/lib/job/deadline.h"
#include "client/lib/job/feed.h"
#include "client/lib/job/lifecycle.h"
#include "client/lib/striping/stripe.h"
#include "client/lib/striping/workers.h"

/* NULL if there is none, as in the child of a fork, where this abandons the parent's. */
static struct rp_stripe_pool *pool_of(struct rp_striping *striping)
{
    if (striping->pool && striping->pool->process != getpid()) {
        rp_workers_abandon(striping->pool);
        striping->pool = NULL;
    }
    return striping->pool;
}

static bool has_jobs(const struct rp_striping *striping)
{
    return striping->pool && !rp_list_empty(&striping->pool->jobs);
}

static void fail(struct rp_stripe_pool *pool, struct rp_striped_job *striped, const struct rp_error *error)
{
    pthread_mutex_lock(&pool->lock);
    rp_stripe_pool_stop_job(pool, striped, error);
    pthread_mutex_unlock(&pool->lock);
}

/* ---- Ranges, in order ---- */

static struct rp_range *range_at(const struct rp_striped_job *striped, uint64_t number)
{
    return &striped->ranges[number % striped->ring_size];
}

/* Fills this many more ranges, and only then queues them: in place, all halos are saved first.
 */
static void offer(struct rp_stripe_pool *pool, struct rp_striped_job *striped, uint64_t count)
{
    rowpipe_job *job = striped->job;
    for (uint64_t number = striped->filled; number < striped->filled + count; number++) {
        struct rp_range *range = range_at(striped, number);
        range->first = number * striped->range_rows;
        range->end = range->first + rp_min(striped->range_rows, job->end_row - range->first);
        range->failures = 0;
        range->is_done = false;
        if (!rp_range_fill(range, job)) {
            fail(pool, striped, &job->failure);
            return;
        }
    }
    pthread_mutex_lock(&pool->lock);
    for (; count; count--)
        rp_list_append(&striped->waiting, &range_at(striped, striped->filled++)->link);
    rp_stripe_pool_enqueue(pool, striped);
    pthread_mutex_unlock(&pool->lock);
}

static bool deliver(const struct rp_striped_job *striped)
{
    rowpipe_job *job = striped->job;
    if (striped->rest)
        return rp_range_deliver_rest(job, striped->rest);
    return !job->result->exported.total || rp_range_deliver_total(job, striped->sums);
}

static void finish(struct rp_striped_job *striped)
{
    rowpipe_job *job = striped->job;
    struct rp_client_result *result = job->result;
    job->session->channel.exchanges.retries += striped->retries;
    job->spent |= striped->spent;
    if (striped->is_stopped) {
        job->exchange.error = striped->error;
    } else if (!deliver(striped)) {
        job->exchange.error = job->failure;
    } else {
        result->exported.timings = striped->timings;
        result->exported.timings.total_ns = striped->ended_ns - striped->began_ns;
        result->exported.device = result->device = striped->devices;
        striped->devices = NULL;
    }
    rp_job_note_spent(job);
    job->exchange.phase = RP_IDLE;
    rp_list_remove(&striped->link);
    if (striped->rest)
        rp_job_destroy(striped->rest);
    rp_striped_job_destroy(striped);
}

/* ---- The steps after a total ---- */

/* They are one more job, on the connection's own socket and with the usual retries. */
static void begin_rest(struct rp_stripe_pool *pool, struct rp_striped_job *striped)
{
    struct rp_error error;
    if (!(striped->rest = rp_job_create_rest(striped->job, striped->sums, &error))) {
        fail(pool, striped, &error);
        return;
    }
    striped->rest->options.digest = striped->job->result->exported.digest;
    rp_deadline_start(striped->rest);
    rp_exchange_start(&striped->rest->exchange);
    rp_stripe_wake(&pool->fallback);
}

static void advance_rest(struct rp_stripe_pool *pool, struct rp_striped_job *striped)
{
    rowpipe_job *rest = striped->rest;
    if (striped->job->cancelled && !rest->cancelled) {
        rp_job_cancel(rest);
        rp_stripe_wake(&pool->fallback);
    }
    if (rest->exchange.phase != RP_IDLE)
        return;
    if (rest->exchange.error.code != RP_OK)
        fail(pool, striped, &rest->exchange.error);
    else if (rp_bytes_of_rows(&rest->output, 1) != rp_bytes_of_rows(&striped->job->output, 1))
        fail(pool, striped, &(struct rp_error){RP_PROTOCOL, "the daemons disagree on the result's size"});
    else
        rp_striped_job_add_timings(striped, &rest->result->exported.timings);
    finish(striped);
}

/* ---- A whole job ---- */

/* A stream reads one range at a time and wakes its own thread for the next, so that the connection's other
 * jobs move too. */
static void advance_job(struct rp_stripe_pool *pool, struct rp_striped_job *striped)
{
    if (striped->rest) {
        advance_rest(pool, striped);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    const bool is_stopped = striped->is_stopped, is_drained = !striped->running;
    uint64_t done_end = striped->retired;
    while (done_end < striped->filled && range_at(striped, done_end)->is_done)
        done_end++;
    pthread_mutex_unlock(&pool->lock);
    if (is_stopped) {
        if (is_drained)
            finish(striped);
        return;
    }

    for (; striped->retired < done_end; striped->retired++) {
        if (!rp_range_retire(range_at(striped, striped->retired), striped->job, striped->sums)) {
            fail(pool, striped, &striped->job->failure);
            return;
        }
    }
    if (striped->retired == striped->range_count) {
        rp_range_finish_total(striped->job, striped->sums);
        if (rp_job_has_rest(striped->job))
            begin_rest(pool, striped);
        else
            finish(striped);
    } else if (striped->filled < rp_min(striped->range_count, striped->retired + striped->ring_size)) {
        offer(pool, striped, 1);
        rp_stripe_wake(&pool->fallback);
    }
}

void rp_striping_advance(struct rp_striping *striping)
{
    struct rp_stripe_pool *pool = has_jobs(striping) ? pool_of(striping) : NULL;
    if (!pool)
        return;
    if (rp_stripe_serve(&pool->fallback))
        rp_stripe_wake(&pool->fallback);
    RP_LIST_EACH (link, &pool->jobs)
        advance_job(pool, RP_CONTAINER(link, struct rp_striped_job, link));
}

/* ---- What a job calls ---- */

static bool take_job(struct rp_splitter *splitter, rowpipe_job *job)
{
    struct rp_striping *striping = RP_CONTAINER(splitter, struct rp_striping, splitter);
    if (!rp_partition_may_help(job, striping->stripes))
        return false;
    const struct rp_partition partition = rp_partition_choose(job, striping->stripes);
    if (!partition.range_rows || (partition.range_rows >= job->end_row && !job->stream.may_pause))
        return false;
    if (!pool_of(striping))
        striping->pool = rp_workers_start(job->session, striping->stripes);
    struct rp_stripe_pool *pool = striping->pool;
    struct rp_striped_job *striped = pool ? rp_striped_job_create(job, partition) : NULL;
    if (!striped)
        return false;

    job->exchange.phase = RP_DELEGATED;
    rp_list_append(&pool->jobs, &striped->link);
    if (job->kind == RP_JOB_IN_MEMORY)
        offer(pool, striped, striped->range_count);
    else if (!rp_feed_read_shared(job))
        fail(pool, striped, &job->failure);
    return true;
}

static void stop_job(struct rp_splitter *splitter, rowpipe_job *job, const struct rp_error *error)
{
    struct rp_stripe_pool *pool = pool_of(RP_CONTAINER(splitter, struct rp_striping, splitter));
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    RP_LIST_EACH (link, &pool->jobs) {
        struct rp_striped_job *striped = RP_CONTAINER(link, struct rp_striped_job, link);
        if (striped->job == job && striped->done < striped->range_count)
            rp_stripe_pool_stop_job(pool, striped, error);
    }
    pthread_mutex_unlock(&pool->lock);
}

/* ---- What the connection calls ---- */

void rp_striping_init(struct rp_striping *striping, unsigned stripes)
{
    *striping = (struct rp_striping){.splitter = {.take = take_job, .stop = stop_job}, .stripes = stripes};
}

void rp_striping_destroy(struct rp_striping *striping)
{
    if (pool_of(striping))
        rp_workers_stop(striping->pool);
}

int rp_striping_wakeup(struct rp_striping *striping)
{
    return has_jobs(striping) && pool_of(striping) ? striping->pool->fallback.wakeup : -1;
}

rowpipe_interest rp_striping_interest(const struct rp_striping *striping, rowpipe_interest interest)
{
    if (!has_jobs(striping))
        return interest;
    const struct rp_stripe_pool *pool = striping->pool;
    if (pool->process != getpid())
        return (rowpipe_interest){.descriptor = -1};
    struct epoll_event event = {.events = (uint32_t)interest.events}; /* poll's bits are epoll's */
    if (interest.descriptor >= 0 &&
        epoll_ctl(pool->watcher, EPOLL_CTL_MOD, interest.descriptor, &event) != 0 &&
        epoll_ctl(pool->watcher, EPOLL_CTL_ADD, interest.descriptor, &event) != 0)
        interest.timeout_ms = 1;
    return (rowpipe_interest){pool->watcher, EPOLLIN, interest.timeout_ms};
}

void rp_striping_hang_up(struct rp_striping *striping)
{
    struct rp_stripe_pool *pool = pool_of(striping);
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    for (unsigned i = 0; i < pool->worker_count; i++)
        pool->workers[i].must_hang_up = true;
    rp_stripe_pool_wake_all(pool);
    pthread_mutex_unlock(&pool->lock);
}
