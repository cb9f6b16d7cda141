#include "client/lib/striping/workers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "client/lib/job/lifecycle.h"
#include "client/lib/job/session_events.h"
#include "client/lib/striping/stripe.h"
#include "common/thread.h"

/* ---- Workers ---- */

static bool is_stopping(struct rp_stripe_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    const bool answer = pool->is_stopping;
    pthread_mutex_unlock(&pool->lock);
    return answer;
}

static void *work(void *argument)
{
    struct rp_stripe *stripe = argument;
    pthread_setname_np(pthread_self(), "rowpipe-stripe");
    for (int events = 0; !is_stopping(stripe->pool);) {
        rp_session_handle(stripe->session, events < 0 ? 0 : events);
        while (rp_stripe_serve(stripe))
            rp_channel_advance(&stripe->session->channel);
        events = rp_session_await(stripe->session, stripe->wakeup, rp_stripe_due_ns(stripe));
    }
    return NULL;
}

void rp_worker_session_close(struct rp_session *session)
{
    if (!session)
        return;
    rp_jobs_destroy(session);
    rp_session_destroy(session);
    free(session);
}

struct rp_session *rp_worker_session_open(const struct rp_client_channel *home, unsigned number)
{
    struct rp_error ignored;
    struct rp_session *session = malloc(sizeof *session);
    if (!session || !rp_session_init(session, &ignored)) {
        rp_worker_session_close(session);
        return NULL;
    }
    session->channel.socket.endpoint = rp_endpoint_after(&home->endpoints, home->socket.endpoint, number);
    session->channel.handshake_ms = home->handshake_ms;
    memcpy(session->channel.token, home->token, sizeof home->token);
    return session;
}

static bool start_worker(struct rp_stripe_pool *pool)
{
    struct rp_stripe *stripe = &pool->workers[pool->worker_count];
    *stripe = (struct rp_stripe){
        .pool = pool,
        .session = rp_worker_session_open(&pool->fallback.session->channel, pool->worker_count),
        .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (stripe->session && stripe->wakeup >= 0 && rp_thread_start(&stripe->thread, work, stripe) == 0)
        return true;
    rp_worker_session_close(stripe->session);
    if (stripe->wakeup >= 0)
        close(stripe->wakeup);
    return false;
}

/* As many as the system allows. */
static void start_workers(struct rp_stripe_pool *pool, unsigned count)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->worker_count < count && start_worker(pool))
        pool->worker_count++;
    pthread_mutex_unlock(&pool->lock);
}

/* ---- The pool ---- */

static void unwatch_socket(void *context, int descriptor)
{
    const struct rp_stripe_pool *pool = context;
    if (pool->process == getpid())
        epoll_ctl(pool->watcher, EPOLL_CTL_DEL, descriptor, NULL);
}

static void release(struct rp_stripe_pool *pool)
{
    pool->fallback.session->channel.before_close = NULL;
    for (unsigned i = 0; i < pool->worker_count; i++)
        close(pool->workers[i].wakeup);
    if (pool->fallback.wakeup >= 0)
        close(pool->fallback.wakeup);
    if (pool->watcher >= 0)
        close(pool->watcher);
    free(pool);
}

struct rp_stripe_pool *rp_workers_start(struct rp_session *home, unsigned count)
{
    struct rp_stripe_pool *pool = malloc(sizeof *pool + count * sizeof *pool->workers);
    if (!pool)
        return NULL;
    *pool = (struct rp_stripe_pool){
        .process = getpid(),
        .fallback = {.pool = pool, .session = home, .wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
        .watcher = epoll_create1(EPOLL_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    rp_list_init(&pool->jobs);
    rp_list_init(&pool->queue);
    home->channel.before_close = unwatch_socket;
    home->channel.before_close_context = pool;
    if (epoll_ctl(pool->watcher, EPOLL_CTL_ADD, pool->fallback.wakeup,
                  &(struct epoll_event){.events = EPOLLIN}) == 0)
        start_workers(pool, count);
    if (pool->worker_count)
        return pool;
    release(pool);
    return NULL;
}

void rp_workers_stop(struct rp_stripe_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    rp_stripe_pool_wake_all(pool);
    pthread_mutex_unlock(&pool->lock);
    /* All are joined before any session goes, since a stripe looks at the others' endpoints. */
    for (unsigned i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i].thread, NULL);
    for (unsigned i = 0; i < pool->worker_count; i++)
        rp_worker_session_close(pool->workers[i].session);
    RP_LIST_EACH (link, &pool->jobs)
        rp_striped_job_destroy(RP_CONTAINER(link, struct rp_striped_job, link));
    release(pool);
}

/* The fork did not copy the threads, which may have been halfway through anything. So their sessions, and the
 * striped jobs that they were changing, must be leaked. */
void rp_workers_abandon(struct rp_stripe_pool *pool)
{
    RP_LIST_EACH (link, &pool->jobs) {
        rowpipe_job *job = RP_CONTAINER(link, struct rp_striped_job, link)->job;
        rp_error_set(&job->exchange.error, RP_FAILED, "the job stayed with the parent of this process");
        job->exchange.phase = RP_IDLE;
    }
    release(pool);
}
