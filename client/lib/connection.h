/* A connection dials, greets, and carries its exchanges' frames both ways. Once lost, it dials again as soon
 * as an exchange needs it. It waits in one place, a poll. */
#pragma once

#include "client/lib/exchange.h"
#include "client/lib/keeper.h"
#include "client/lib/outbox.h"
#include "common/token.h"

enum rp_connection_state { RP_LOST, RP_DIALLING, RP_GREETING, RP_READY };

struct rowpipe_connection {
    enum rp_connection_state state;
    struct rp_socket socket;
    struct rp_error loss; /* why it was last lost */
    unsigned greeting_ms;
    uint64_t greeting_deadline_ns;
    char token[RP_LONGEST_TOKEN + 1];

    /* From the welcome. */
    unsigned max_jobs, max_regions;
    size_t max_message_bytes;
    uint64_t chunk_bytes;

    struct rp_exchanges exchanges;
    struct rp_outbox outbox;
    struct rp_decoder decoder;
    struct rp_exchange *receiver; /* whose frame the decoder holds */

    struct rp_link jobs, regions; /* all that rowpipe_close must free */
    uint64_t next_deadline_ns;    /* no job's comes sooner */
    uint64_t last_region;
    struct rp_driver *driver; /* NULL until a job asks for a GPU's memory */
    struct rp_keeper keeper;
};

/* Does all that needs no reply: wakes retries, dials, and sends. Call it after changing an exchange. */
void rp_connection_advance(rowpipe_connection *connection);

/* Runs the connection until the exchange is idle. The first gives up as rowpipe_poll does. */
bool rp_connection_poll(struct rp_exchange *exchange, int timeout_ms);
void rp_connection_wait(struct rp_exchange *exchange);

/* Takes the reply at hand from the decoder, so that its strings can be handed out with no copy. */
Rowpipe__Reply *rp_connection_keep_reply(rowpipe_connection *connection);

#define rp_bad_reply(error, ...) rp_fail(error, RP_PROTOCOL, "the daemon sent " __VA_ARGS__)
