#include "daemon/net/io_thread.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/net/connection.h"

struct arrival {
    struct rp_letter letter;
    int socket;
    enum rp_transport transport;
};

static struct rp_io_thread *thread_of(struct rp_letter *letter)
{
    return RP_CONTAINER(letter->mailbox, struct rp_io_thread, mailbox);
}

static void obey(struct rp_letter *letter)
{
    struct rp_io_thread *thread = thread_of(letter);
    const enum rp_order order = RP_CONTAINER(letter, struct rp_order_letter, letter)->order;
    RP_LIST_EACH (link, &thread->connections) {
        struct rp_connection *connection = RP_CONTAINER(link, struct rp_connection, link);
        if (order == RP_ORDER_DRAIN)
            rp_connection_service(connection);
        else if (order == RP_ORDER_CLOSE)
            rp_connection_close(connection, rp_engine_refusal(thread->all->engine));
        else if (order == RP_ORDER_DESERT)
            rp_connection_desert(connection);
    }
    if (order == RP_ORDER_DESERT)
        thread->all->deserted++;
    if (order == RP_ORDER_END)
        rp_mailbox_close(&thread->mailbox); /* the loop runs on only until the last region is unmapped */
}

/* Turns the loop without sleeping, for as long as work keeps coming. */
static void spin(struct rp_io_thread *thread)
{
    for (;;) {
        if (thread->heard || thread->mailbox.delivered)
            rp_spin_from(&thread->spinner, rp_now_ns());
        thread->heard = thread->mailbox.delivered = false;
        if (!rp_spin(&thread->spinner))
            break;
        rp_mailbox_watch(&thread->mailbox);
        uv_run(&thread->loop, UV_RUN_NOWAIT);
    }
    rp_mailbox_unwatch(&thread->mailbox);
}

static void *run(void *context)
{
    struct rp_io_thread *thread = context;
    pthread_setname_np(pthread_self(), "rowpipe-io");
    rp_spinner_init(&thread->spinner);
    while (uv_run(&thread->loop, UV_RUN_ONCE))
        spin(thread);
    return NULL;
}

static bool start(struct rp_io_thread *thread, struct rp_error *error)
{
    rp_list_init(&thread->connections);
    for (enum rp_order order = RP_ORDER_DRAIN; order < RP_ORDER_COUNT; order++)
        thread->orders[order] =
            (struct rp_order_letter){{.mailbox = &thread->mailbox, .deliver = obey}, order};
    int failure = -uv_loop_init(&thread->loop);
    if (!failure)
        failure = -rp_mailbox_init(&thread->mailbox, &thread->loop);
    if (!failure)
        failure = pthread_create(&thread->thread, NULL, run, thread);
    return !failure || rp_fail(error, RP_FAILED, "cannot start an I/O thread: %s", strerror(failure));
}

bool rp_io_threads_start(struct rp_io_threads *threads, size_t count, struct rp_engine *engine,
                         struct rp_gate *gate, struct rp_error *error)
{
    *threads =
        (struct rp_io_threads){.engine = engine, .gate = gate, .each = calloc(count, sizeof *threads->each)};
    if (!threads->each)
        return rp_out_of_memory(error);
    for (; threads->count < count; threads->count++) {
        threads->each[threads->count].all = threads;
        if (!start(&threads->each[threads->count], error))
            return false;
    }
    return true;
}

static void arrived(struct rp_letter *letter)
{
    struct arrival *arrival = RP_CONTAINER(letter, struct arrival, letter);
    struct rp_io_thread *thread = thread_of(letter);
    if (!rp_connection_open(thread, arrival->socket, arrival->transport)) {
        rp_log(RP_WARNING, "dropped a new connection for want of memory");
        close(arrival->socket);
        thread->load--;
    }
    free(arrival);
}

void rp_io_threads_adopt(struct rp_io_threads *threads, int socket, enum rp_transport transport)
{
    struct rp_io_thread *lightest = threads->each;
    for (size_t i = 1; i < threads->count; i++)
        if (threads->each[i].load < lightest->load)
            lightest = &threads->each[i];

    struct arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        close(socket);
        return;
    }
    *arrival = (struct arrival){{.mailbox = &lightest->mailbox, .deliver = arrived}, socket, transport};
    lightest->load++;
    rp_post(&arrival->letter);
}

void rp_io_thread_forget(struct rp_io_thread *thread, struct rp_connection *connection)
{
    rp_list_remove(&connection->link);
    thread->load--;
}

void rp_io_threads_tell(struct rp_io_threads *threads, enum rp_order order)
{
    for (size_t i = 0; i < threads->count && !threads->told[order]; i++)
        rp_post(&threads->each[i].orders[order].letter);
    threads->told[order] = true;
}

bool rp_io_threads_empty(const struct rp_io_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        if (threads->each[i].load)
            return false;
    return true;
}

void rp_io_threads_join(struct rp_io_threads *threads)
{
    rp_io_threads_tell(threads, RP_ORDER_END);
    for (size_t i = 0; i < threads->count; i++)
        pthread_join(threads->each[i].thread, NULL);
}

void rp_io_threads_destroy(struct rp_io_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        uv_loop_close(&threads->each[i].loop);
    free(threads->each);
}
