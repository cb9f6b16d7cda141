/* A channel is one socket to a daemon. It dials, does the handshake, and carries its exchanges' frames both
 * ways. After a loss it dials again as soon as an exchange needs it. Given several daemons it uses one at a
 * time, and fails over to the next. Only rp_channel_await blocks. */
#pragma once

#include "client/lib/transport/exchange.h"
#include "common/spin.h"
#include "common/token.h"

/* RP_CLOSING: the daemon has sent its final status, but has yet to close the socket. */
enum rp_channel_state { RP_LOST, RP_DIALLING, RP_HANDSHAKING, RP_READY, RP_CLOSING };

struct rp_client_channel;

/* How a channel reaches its owner. */
struct rp_channel_callbacks {
    bool (*shares_memory)(struct rp_client_channel *channel);
    /* The daemon is gone, and with it all that it held for this socket. The pending attempts have ended. */
    void (*lost)(struct rp_client_channel *channel);
};

struct rp_client_channel {
    const struct rp_channel_callbacks *callbacks;
    enum rp_channel_state state;
    struct rp_socket socket;
    struct rp_client_endpoints
        endpoints;             /* to fail over among; none if the owner sets socket.endpoint itself */
    unsigned misses;           /* dials in a row that got no welcome */
    struct rp_error loss;      /* why it was last lost */
    bool was_closed_by_daemon; /* in that loss */
    unsigned handshake_ms;
    uint64_t handshake_deadline_ns; /* also limits RP_CLOSING */
    char token[RP_LONGEST_TOKEN + 1];

    /* Optional, for whoever has put the socket in an epoll set and must take it out again. */
    void (*before_close)(void *context, int descriptor);
    void *before_close_context;

    /* From the welcome. */
    unsigned wire_version, max_jobs, max_regions;
    uint64_t chunk_bytes;

    struct rp_exchanges exchanges;
    struct rp_client_outbox outbox;
    struct rp_decoder decoder;
    struct rp_exchange *receiver; /* whose frame the decoder holds */
    struct rp_spinner spinner;    /* off unless the owner initialises it */
};

/* It starts as RP_LOST, with nowhere to dial. Destroy it even after a failure. */
bool rp_channel_init(struct rp_client_channel *channel, const struct rp_channel_callbacks *callbacks,
                     struct rp_error *error);
void rp_channel_destroy(struct rp_client_channel *channel);

/* It dials when it is next advanced, even if no exchange needs it. */
void rp_channel_begin_dialling(struct rp_client_channel *channel);

/* Both close the socket, and end the pending attempts unless another daemon is left to try. */
void rp_channel_lose(struct rp_client_channel *channel, const struct rp_error *error);
void rp_channel_hang_up(struct rp_client_channel *channel);

static inline bool rp_channel_is_connecting(const struct rp_client_channel *channel)
{
    return channel->state == RP_DIALLING || channel->state == RP_HANDSHAKING;
}

/* Only a local channel can share memory. */
static inline bool rp_channel_is_local(const struct rp_client_channel *channel)
{
    return channel->socket.endpoint->address.transport == RP_UNIX;
}

/* Does all that needs no reply: starts due retries, dials, and sends. Call it after changing an exchange. */
void rp_channel_advance(struct rp_client_channel *channel);

/* What to poll for, and for how long: until the deadline or the channel's own next timeout. */
rowpipe_interest rp_channel_interest(const struct rp_client_channel *channel, uint64_t deadline_ns);

/* Polls the socket and the eventfd `wakeup`, which may be -1. Returns the socket's events, or -1 if a signal
 * was caught. */
int rp_channel_await(struct rp_client_channel *channel, int wakeup, uint64_t deadline_ns);

/* Reads and dispatches the replies that those events announce. */
void rp_channel_receive(struct rp_client_channel *channel, int events);

/* Loses the channel if the daemon has taken too long to answer or to close. */
void rp_channel_check_timeout(struct rp_client_channel *channel);

/* Takes the current reply from the decoder, so that its strings can be handed out with no copy. */
Rowpipe__Reply *rp_channel_keep_reply(struct rp_client_channel *channel);

#define rp_bad_reply(error, ...) rp_fail(error, RP_PROTOCOL, "the daemon sent " __VA_ARGS__)
