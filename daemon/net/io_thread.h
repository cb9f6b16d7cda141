/* Threads with an event loop each, and the connections that were dealt to them. */
#pragma once

#include "common/spin.h"
#include "daemon/engine/engine.h"
#include "daemon/net/gate.h"

struct rp_connection;

/* What the daemon may tell its threads, each at most once. */
enum rp_order {
    RP_ORDER_DRAIN, /* close each connection once it has nothing in hand */
    RP_ORDER_CLOSE, /* fail the jobs in hand as worth a retry, and close once the device has let go of them */
    RP_ORDER_DESERT, /* the process is about to go: say what can be said to those that are left */
    RP_ORDER_END,
    RP_ORDER_COUNT,
};

struct rp_io_thread {
    struct rp_io_threads *all;
    uv_loop_t loop;
    struct rp_mailbox mailbox;
    pthread_t thread;
    struct rp_spinner spinner;
    bool heard; /* a socket has had an event, which earns another spin */
    struct rp_link connections;
    _Atomic uint64_t load; /* its connections, and those on their way */
    struct rp_order_letter {
        struct rp_letter letter;
        enum rp_order order;
    } orders[RP_ORDER_COUNT];
};

struct rp_io_threads {
    struct rp_engine *engine;
    struct rp_gate *gate;
    struct rp_io_thread *each;
    size_t count;
    bool told[RP_ORDER_COUNT];
    _Atomic size_t deserted; /* how many have done so */
};

/* Join and destroy them after a failure too. */
bool rp_io_threads_start(struct rp_io_threads *threads, size_t count, struct rp_engine *engine,
                         struct rp_gate *gate, struct rp_error *error);

/* Hands the socket to the thread that has the fewest. */
void rp_io_threads_adopt(struct rp_io_threads *threads, int socket, enum rp_transport transport);

void rp_io_threads_tell(struct rp_io_threads *threads, enum rp_order order);
bool rp_io_threads_empty(const struct rp_io_threads *threads);

/* Once no connection is left. */
void rp_io_threads_join(struct rp_io_threads *threads);

/* Once the device is closed: until then its threads may be ringing the mailboxes. */
void rp_io_threads_destroy(struct rp_io_threads *threads);

/* A connection's last act. */
void rp_io_thread_forget(struct rp_io_thread *thread, struct rp_connection *connection);
