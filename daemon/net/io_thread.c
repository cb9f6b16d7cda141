#include "daemon/net/io_thread.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/base/log.h"

struct arrival {
    struct rp_message message;
    int socket;
    enum rp_transport transport;
};

static struct rp_io_thread *thread_of(struct rp_message *message)
{
    return RP_CONTAINER(message->mailbox, struct rp_io_thread, mailbox);
}

static void run_command(struct rp_message *message)
{
    struct rp_io_thread *thread = thread_of(message);
    const enum rp_io_command command = RP_CONTAINER(message, struct rp_io_command_message, message)->command;
    if (command == RP_IO_DRAIN) {
        rp_connections_drain(&thread->connections);
    } else if (command == RP_IO_CLOSE) {
        rp_connections_close(&thread->connections, rp_engine_refusal(thread->all->engine));
    } else if (command == RP_IO_ABORT) {
        rp_connections_abort(&thread->connections);
        thread->all->aborted++;
    } else {
        rp_mailbox_close(&thread->mailbox); /* the loop runs on only until the last region is unmapped */
    }
}

/* Turns the loop without sleeping, for as long as work keeps coming. */
static void spin(struct rp_io_thread *thread)
{
    for (;;) {
        if (thread->connections.had_event || thread->mailbox.delivered)
            rp_spin_from(&thread->spinner, rp_now_ns());
        thread->connections.had_event = thread->mailbox.delivered = false;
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
    thread->connections =
        (struct rp_connection_set){thread->all->engine, thread->all->auth, &thread->mailbox};
    rp_list_init(&thread->connections.members);
    for (enum rp_io_command command = RP_IO_DRAIN; command < RP_IO_COMMANDS; command++)
        thread->commands[command] =
            (struct rp_io_command_message){{.mailbox = &thread->mailbox, .deliver = run_command}, command};
    int failure = -uv_loop_init(&thread->loop);
    if (!failure)
        failure = -rp_mailbox_init(&thread->mailbox, &thread->loop);
    if (!failure)
        failure = pthread_create(&thread->thread, NULL, run, thread);
    return !failure || rp_fail(error, RP_FAILED, "cannot start an I/O thread: %s", strerror(failure));
}

bool rp_io_threads_start(struct rp_io_threads *threads, size_t count, struct rp_engine *engine,
                         struct rp_auth *auth, struct rp_error *error)
{
    *threads =
        (struct rp_io_threads){.engine = engine, .auth = auth, .each = calloc(count, sizeof *threads->each)};
    if (!threads->each)
        return rp_out_of_memory(error);
    for (; threads->count < count; threads->count++) {
        threads->each[threads->count].all = threads;
        if (!start(&threads->each[threads->count], error))
            return false;
    }
    return true;
}

static void arrived(struct rp_message *message)
{
    struct arrival *arrival = RP_CONTAINER(message, struct arrival, message);
    struct rp_io_thread *thread = thread_of(message);
    if (!rp_connection_open(&thread->connections, arrival->socket, arrival->transport)) {
        rp_log(RP_WARNING, "dropped a new connection for want of memory");
        close(arrival->socket);
        thread->connections.load--;
    }
    free(arrival);
}

void rp_io_threads_adopt(struct rp_io_threads *threads, int socket, enum rp_transport transport)
{
    struct rp_io_thread *lightest = threads->each;
    for (size_t i = 1; i < threads->count; i++)
        if (threads->each[i].connections.load < lightest->connections.load)
            lightest = &threads->each[i];

    struct arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        close(socket);
        return;
    }
    *arrival = (struct arrival){{.mailbox = &lightest->mailbox, .deliver = arrived}, socket, transport};
    lightest->connections.load++;
    rp_post(&arrival->message);
}

void rp_io_threads_send(struct rp_io_threads *threads, enum rp_io_command command)
{
    for (size_t i = 0; i < threads->count && !threads->sent[command]; i++)
        rp_post(&threads->each[i].commands[command].message);
    threads->sent[command] = true;
}

bool rp_io_threads_empty(const struct rp_io_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        if (threads->each[i].connections.load)
            return false;
    return true;
}

void rp_io_threads_join(struct rp_io_threads *threads)
{
    rp_io_threads_send(threads, RP_IO_END);
    for (size_t i = 0; i < threads->count; i++)
        pthread_join(threads->each[i].thread, NULL);
}

void rp_io_threads_destroy(struct rp_io_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++)
        uv_loop_close(&threads->each[i].loop);
    free(threads->each);
}
