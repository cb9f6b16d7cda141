#include "client/lib/crew.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* ---- Workers ---- */

static bool is_dismissed(struct rp_crew *crew)
{
    pthread_mutex_lock(&crew->lock);
    const bool answer = crew->is_dismissed;
    pthread_mutex_unlock(&crew->lock);
    return answer;
}

static void *work(void *argument)
{
    struct rp_stripe *stripe = argument;
    pthread_setname_np(pthread_self(), "rowpipe-stripe");
    for (int events = 0; !is_dismissed(stripe->crew);) {
        rp_connection_handle(stripe->connection, events < 0 ? 0 : events);
        while (rp_stripe_serve(stripe))
            rp_connection_advance(stripe->connection);
        events = rp_connection_await(stripe->connection, stripe->bell, rp_stripe_due_ns(stripe));
    }
    return NULL;
}

static bool start_worker(struct rp_crew *crew, const rowpipe_connection *home)
{
    struct rp_error ignored;
    struct rp_stripe *stripe = &crew->workers[crew->worker_count];
    *stripe = (struct rp_stripe){
        .crew = crew,
        .connection = rp_connection_create(&ignored),
        .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (stripe->connection && stripe->bell >= 0) {
        stripe->connection->socket.endpoint =
            rp_endpoint_after(&home->endpoints, home->socket.endpoint, crew->worker_count);
        stripe->connection->greeting_ms = home->greeting_ms;
        memcpy(stripe->connection->token, home->token, sizeof home->token);
        if (pthread_create(&stripe->thread, NULL, work, stripe) == 0)
            return true;
    }
    rowpipe_close(stripe->connection);
    if (stripe->bell >= 0)
        close(stripe->bell);
    return false;
}

/* As many as the system allows. They inherit a mask that leaves every signal to the caller's threads. */
static void start_workers(struct rp_crew *crew, const rowpipe_connection *home)
{
    sigset_t all, callers;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    pthread_mutex_lock(&crew->lock);
    while (crew->worker_count < home->stripes && start_worker(crew, home))
        crew->worker_count++;
    pthread_mutex_unlock(&crew->lock);
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

void rp_crew_enqueue(struct rp_crew *crew, struct rp_spread *spread)
{
    if (spread->is_stopped || rp_list_empty(&spread->waiting))
        return;
    if (rp_list_empty(&spread->turn))
        rp_list_append(&crew->queue, &spread->turn);
    for (unsigned i = 0; i <= crew->worker_count; i++) {
        struct rp_stripe *stripe = i < crew->worker_count ? &crew->workers[i] : &crew->stand_in;
        if (stripe->is_hungry)
            rp_stripe_wake(stripe);
        stripe->is_hungry = false;
    }
}

void rp_crew_wake_all(struct rp_crew *crew)
{
    for (unsigned i = 0; i < crew->worker_count; i++)
        rp_stripe_wake(&crew->workers[i]);
    rp_stripe_wake(&crew->stand_in);
}

/* ---- Beginning and end ---- */

static void release(rowpipe_connection *connection)
{
    struct rp_crew *crew = connection->crew;
    for (unsigned i = 0; i < crew->worker_count; i++)
        close(crew->workers[i].bell);
    if (crew->stand_in.bell >= 0)
        close(crew->stand_in.bell);
    if (crew->watcher >= 0)
        close(crew->watcher);
    free(crew);
    connection->crew = NULL;
}

/* The threads were not copied, and may have been halfway through anything. So their connections, and the
 * spreads that they were changing, can only be left where they lie. */
static void disown(rowpipe_connection *connection)
{
    struct rp_crew *crew = connection->crew;
    RP_LIST_EACH (link, &crew->spreads) {
        rowpipe_job *job = RP_CONTAINER(link, struct rp_spread, link)->job;
        rp_error_set(&job->exchange.error, RP_FAILED, "the job stayed with the parent of this process");
        job->exchange.phase = RP_IDLE;
        job->spread = NULL;
    }
    release(connection);
}

struct rp_crew *rp_crew_of(rowpipe_connection *connection)
{
    if (connection->crew && connection->crew->process != getpid())
        disown(connection);
    return connection->crew;
}

struct rp_crew *rp_crew_hire(rowpipe_connection *connection)
{
    if (rp_crew_of(connection))
        return connection->crew;
    struct rp_crew *crew = connection->crew =
        malloc(sizeof *crew + connection->stripes * sizeof *crew->workers);
    if (!crew)
        return NULL;
    *crew = (struct rp_crew){
        .process = getpid(),
        .stand_in = {.crew = crew, .connection = connection, .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)},
        .watcher = epoll_create1(EPOLL_CLOEXEC),
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    rp_list_init(&crew->spreads);
    rp_list_init(&crew->queue);
    if (epoll_ctl(crew->watcher, EPOLL_CTL_ADD, crew->stand_in.bell,
                  &(struct epoll_event){.events = EPOLLIN}) == 0)
        start_workers(crew, connection);
    if (!crew->worker_count)
        release(connection);
    return connection->crew;
}

void rp_crew_dismiss(rowpipe_connection *connection)
{
    struct rp_crew *crew = rp_crew_of(connection);
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->is_dismissed = true;
    rp_crew_wake_all(crew);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < crew->worker_count; i++) {
        pthread_join(crew->workers[i].thread, NULL);
        rowpipe_close(crew->workers[i].connection);
    }
    release(connection);
}

/* ---- For the caller's thread ---- */

static bool is_at_work(const rowpipe_connection *connection)
{
    return connection->crew && !rp_list_empty(&connection->crew->spreads);
}

int rp_crew_bell(rowpipe_connection *connection)
{
    return is_at_work(connection) && rp_crew_of(connection) ? connection->crew->stand_in.bell : -1;
}

rowpipe_interest rp_crew_widen(const rowpipe_connection *connection, rowpipe_interest interest)
{
    if (!is_at_work(connection))
        return interest;
    const struct rp_crew *crew = connection->crew;
    if (crew->process != getpid())
        return (rowpipe_interest){.descriptor = -1};
    struct epoll_event event = {.events = (uint32_t)interest.events}; /* poll's bits are epoll's */
    if (interest.descriptor >= 0 &&
        epoll_ctl(crew->watcher, EPOLL_CTL_MOD, interest.descriptor, &event) != 0 &&
        epoll_ctl(crew->watcher, EPOLL_CTL_ADD, interest.descriptor, &event) != 0)
        interest.timeout_ms = 1;
    return (rowpipe_interest){crew->watcher, EPOLLIN, interest.timeout_ms};
}

void rp_crew_unwatch(const rowpipe_connection *connection)
{
    if (connection->crew && connection->crew->process == getpid())
        epoll_ctl(connection->crew->watcher, EPOLL_CTL_DEL, connection->socket.descriptor, NULL);
}

void rp_crew_hang_up(rowpipe_connection *connection)
{
    struct rp_crew *crew = rp_crew_of(connection);
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    for (unsigned i = 0; i < crew->worker_count; i++)
        crew->workers[i].must_hang_up = true;
    rp_crew_wake_all(crew);
    pthread_mutex_unlock(&crew->lock);
}
