/* A connection dials, greets, and carries its exchanges' frames both ways. Once lost, it dials again as soon
 * as an exchange needs it. Of several daemons it uses one at a time, and moves on to the next when it loses
 * that. It waits in one place, a poll. */
#pragma once

#include "client/lib/exchange.h"
#include "client/lib/keeper.h"
#include "client/lib/outbox.h"
#include "common/spin.h"
#include "common/token.h"

struct rp_crew;

/* While it is parting, the daemon has said farewell but has yet to close the socket. */
enum rp_connection_state { RP_LOST, RP_DIALLING, RP_GREETING, RP_READY, RP_PARTING };

struct rowpipe_connection {
    enum rp_connection_state state;
    struct rp_socket socket;
    struct rp_endpoints endpoints; /* none in a worker's, which is told where to dial */
    unsigned misses;               /* calls in a row that no daemon has welcomed */
    struct rp_error loss;          /* why it was last lost */
    bool was_closed_by_daemon;     /* then, and not by us */
    unsigned greeting_ms;
    uint64_t greeting_deadline_ns; /* also ends a parting */
    char token[RP_LONGEST_TOKEN + 1];
    bool (*should_stop)(void *stop_context);
    void *stop_context;

    /* From the welcome. */
    unsigned wire_version, max_jobs, max_regions;
    size_t max_message_bytes;
    uint64_t chunk_bytes;

    struct rp_exchanges exchanges;
    struct rp_outbox outbox;
    struct rp_decoder decoder;
    struct rp_exchange *receiver; /* whose frame the decoder holds */

    struct rp_link jobs, regions; /* all that rowpipe_close must free */
    uint64_t next_deadline_ns;    /* no job's comes sooner */
    uint64_t last_region;
    struct rp_region *ring;   /* among the regions, from the first stream that uses one */
    struct rp_driver *driver; /* NULL until a job asks for a GPU's memory */
    struct rp_keeper keeper;

    struct rp_spinner spinner; /* never allowed in a worker's */
    uint64_t last_job_ns;      /* how long that took */

    unsigned stripes;
    uint64_t last_result_bytes; /* that the library allocated */
    struct rp_crew *crew;       /* from the first job that spreads */
};

/* One that is lost, and has nowhere to dial yet. */
rowpipe_connection *rp_connection_create(struct rp_error *error);

/* It dials when it is next advanced, though no exchange needs it. */
void rp_connection_begin_dialling(rowpipe_connection *connection);
void rp_connection_hang_up(rowpipe_connection *connection);

static inline bool rp_connection_is_connecting(const rowpipe_connection *connection)
{
    return connection->state == RP_DIALLING || connection->state == RP_GREETING;
}

/* Only then can it share memory. */
static inline bool rp_connection_is_local(const rowpipe_connection *connection)
{
    return connection->socket.endpoint->address.transport == RP_UNIX;
}

/* Does all that needs no reply: wakes retries, dials, and sends. Call it after changing an exchange. */
void rp_connection_advance(rowpipe_connection *connection);

/* Waits for something to happen to its socket or to the eventfd `bell`, which may be -1, and returns the
 * socket's events: -1 if a signal was caught. */
int rp_connection_await(rowpipe_connection *connection, int bell, uint64_t deadline_ns);
void rp_connection_handle(rowpipe_connection *connection, int events);

/* Both of those. False if a signal was caught. */
bool rp_connection_run_once(rowpipe_connection *connection, uint64_t deadline_ns);

/* The same with no deadline. False, with an error, if the daemon is silent and the caller gives up. */
bool rp_connection_run_patiently(rowpipe_connection *connection, struct rp_error *error);

/* Runs the connection until the exchange is idle. The first gives up as rowpipe_poll does. */
bool rp_connection_poll(struct rp_exchange *exchange, int timeout_ms);
void rp_connection_wait(struct rp_exchange *exchange);

/* Takes the reply at hand from the decoder, so that its strings can be handed out with no copy. */
Rowpipe__Reply *rp_connection_keep_reply(rowpipe_connection *connection);

#define rp_bad_reply(error, ...) rp_fail(error, RP_PROTOCOL, "the daemon sent " __VA_ARGS__)
