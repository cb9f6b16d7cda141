/* The I/O threads. Each runs an event loop, and serves the connections assigned to it. */
#pragma once

#include "common/spin.h"
#include "daemon/net/connection.h"

/* Commands for shutting down. Each is sent at most once. */
enum rp_io_command {
    RP_IO_DRAIN, /* close each connection once it is idle */
    RP_IO_CLOSE, /* fail all jobs as retryable, and close once the devices have finished with them */
    RP_IO_ABORT, /* the process is about to exit or restart: send what statuses are safe */
    RP_IO_END,
    RP_IO_COMMANDS,
};

struct rp_io_thread {
    struct rp_io_threads *all;
    uv_loop_t loop;
    struct rp_mailbox mailbox;
    pthread_t thread;
    struct rp_spinner spinner;
    struct rp_connection_set connections;
    struct rp_io_command_message {
        struct rp_message message;
        enum rp_io_command command;
    } commands[RP_IO_COMMANDS];
};

struct rp_io_threads {
    struct rp_engine *engine;
    struct rp_auth *auth;
    struct rp_io_thread *each;
    size_t count;
    bool sent[RP_IO_COMMANDS];
    _Atomic size_t aborted; /* how many have carried out RP_IO_ABORT */
};

/* Join and destroy them after a failure too. */
bool rp_io_threads_start(struct rp_io_threads *threads, size_t count, struct rp_engine *engine,
                         struct rp_auth *auth, struct rp_error *error);

/* Hands the socket to the thread that has the fewest. */
void rp_io_threads_adopt(struct rp_io_threads *threads, int socket, enum rp_transport transport);

void rp_io_threads_send(struct rp_io_threads *threads, enum rp_io_command command);
bool rp_io_threads_empty(const struct rp_io_threads *threads);

/* Once no connection is left. */
void rp_io_threads_join(struct rp_io_threads *threads);

/* Call it once the devices are closed: until then their threads may still post to the mailboxes. */
void rp_io_threads_destroy(struct rp_io_threads *threads);
