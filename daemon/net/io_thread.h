/* A thread with its own event loop, and the connections that were dealt to it. */
#pragma once

#include "daemon/engine/engine.h"

struct rp_connection;

struct rp_io_thread {
    struct rp_engine *engine;
    uv_loop_t loop;
    struct rp_mailbox mailbox;
    pthread_t thread;
    struct rp_link connections;
    _Atomic uint64_t load; /* its connections, and those on their way */
    struct rp_letter stop;
    bool stopping;
};

bool rp_io_thread_start(struct rp_io_thread *thread, struct rp_engine *engine, struct rp_error *error);

/* Hands the socket to the thread that has the fewest. */
void rp_io_threads_adopt(struct rp_io_thread *threads, size_t count, int socket);

/* Closes every connection, failing its jobs as worth a retry, and waits for the threads to end. */
void rp_io_threads_stop(struct rp_io_thread *threads, size_t count);

/* Once the device is closed: until then its threads may be ringing the mailbox. */
void rp_io_thread_destroy(struct rp_io_thread *thread);

/* A connection's last act. */
void rp_io_thread_forget(struct rp_io_thread *thread, struct rp_connection *connection);
