#include "daemon/net/io_thread.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/log.h"
#include "daemon/net/connection.h"

struct arrival {
    struct rp_letter letter;
    int socket;
};

static void *run(void *context)
{
    struct rp_io_thread *thread = context;
    pthread_setname_np(pthread_self(), "rowpipe-io");
    uv_run(&thread->loop, UV_RUN_DEFAULT);
    return NULL;
}

bool rp_io_thread_start(struct rp_io_thread *thread, struct rp_engine *engine, struct rp_error *error)
{
    *thread = (struct rp_io_thread){.engine = engine};
    rp_list_init(&thread->connections);
    int failure = -uv_loop_init(&thread->loop);
    if (!failure)
        failure = -rp_mailbox_init(&thread->mailbox, &thread->loop);
    if (!failure)
        failure = pthread_create(&thread->thread, NULL, run, thread);
    return !failure || rp_fail(error, RP_FAILED, "cannot start an I/O thread: %s", strerror(failure));
}

static void arrived(struct rp_letter *letter)
{
    struct arrival *arrival = RP_CONTAINER(letter, struct arrival, letter);
    struct rp_io_thread *thread = RP_CONTAINER(letter->mailbox, struct rp_io_thread, mailbox);
    if (!rp_connection_open(thread, arrival->socket)) {
        rp_log(RP_WARNING, "dropped a new connection for want of memory");
        close(arrival->socket);
        thread->load--;
    }
    free(arrival);
}

void rp_io_threads_adopt(struct rp_io_thread *threads, size_t count, int socket)
{
    struct rp_io_thread *lightest = threads;
    for (size_t i = 1; i < count; i++)
        if (threads[i].load < lightest->load)
            lightest = &threads[i];

    struct arrival *arrival = malloc(sizeof *arrival);
    if (!arrival) {
        close(socket);
        return;
    }
    *arrival = (struct arrival){{.mailbox = &lightest->mailbox, .deliver = arrived}, socket};
    lightest->load++;
    rp_post(&arrival->letter);
}

/* The loop then runs on only until the last region is unmapped. */
static void end_if_done(struct rp_io_thread *thread)
{
    if (thread->stopping && rp_list_empty(&thread->connections))
        rp_mailbox_close(&thread->mailbox);
}

void rp_io_thread_forget(struct rp_io_thread *thread, struct rp_connection *connection)
{
    rp_list_remove(&connection->link);
    thread->load--;
    end_if_done(thread);
}

static void stop(struct rp_letter *letter)
{
    struct rp_io_thread *thread = RP_CONTAINER(letter, struct rp_io_thread, stop);
    thread->stopping = true;
    RP_LIST_EACH (link, &thread->connections)
        rp_connection_close(RP_CONTAINER(link, struct rp_connection, link),
                            &(struct rp_error){RP_UNAVAILABLE, "the daemon is stopping"});
    end_if_done(thread);
}

void rp_io_threads_stop(struct rp_io_thread *threads, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        threads[i].stop = (struct rp_letter){.mailbox = &threads[i].mailbox, .deliver = stop};
        rp_post(&threads[i].stop);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i].thread, NULL);
}

void rp_io_thread_destroy(struct rp_io_thread *thread)
{
    uv_loop_close(&thread->loop);
}
