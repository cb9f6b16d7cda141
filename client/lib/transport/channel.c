#include "client/lib/transport/channel.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#define FIRST_ROUND_HANDSHAKE_MS 1000
#define REDIAL_MS 2
#define MAX_REPLY_BYTES RP_MIB

/* Each direction stops after about this much, so that neither starves the other, nor the caller's timeout. */
#define BURST_BYTES RP_MIB

bool rp_channel_init(struct rp_client_channel *channel, const struct rp_channel_callbacks *callbacks,
                     struct rp_error *error)
{
    *channel = (struct rp_client_channel){.callbacks = callbacks, .socket.descriptor = -1};
    rp_exchanges_init(&channel->exchanges, &channel->outbox);
    return rp_outbox_init(&channel->outbox, error);
}

void rp_channel_destroy(struct rp_client_channel *channel)
{
    rp_socket_close(&channel->socket);
    rp_decoder_destroy(&channel->decoder);
    rp_outbox_destroy(&channel->outbox);
    rp_endpoints_destroy(&channel->endpoints);
    explicit_bzero(channel->token, sizeof channel->token);
}

/* ---- Losing the daemon ---- */

/* Picks the next of several daemons. False once each has been dialled twice in vain. */
static bool fail_over(struct rp_client_channel *channel, bool was_ready)
{
    const struct rp_client_endpoints *endpoints = &channel->endpoints;
    if (endpoints->count < 2)
        return false;
    channel->socket.endpoint = rp_endpoint_after(endpoints, channel->socket.endpoint, 1);
    channel->misses = was_ready ? 0 : (channel->misses + 1) % (2 * endpoints->count);
    if (!was_ready && !channel->misses)
        rp_error_prefix(&channel->loss, "none of the %zu daemons can be used: ", endpoints->count);
    return channel->misses > 0;
}

static bool peer_has_closed(const struct rp_socket *socket)
{
    struct pollfd watch = {.fd = socket->descriptor};
    return poll(&watch, 1, 0) > 0 && watch.revents & POLLHUP;
}

void rp_channel_lose(struct rp_client_channel *channel, const struct rp_error *error)
{
    const bool was_ready = channel->state >= RP_READY;
    /* Keep the more telling error: a final status over the close that follows it, and one daemon's refusal
     * over another's absence. */
    if (channel->state != RP_CLOSING && (!channel->misses || rp_code_is_retryable(channel->loss.code)))
        channel->loss = *error;
    channel->was_closed_by_daemon = was_ready && peer_has_closed(&channel->socket);
    channel->state = RP_LOST;
    if (channel->before_close)
        channel->before_close(channel->before_close_context, channel->socket.descriptor);
    rp_socket_close(&channel->socket);
    /* A daemon that had gone before a request left has not begun it, and so has overwritten nothing. */
    if (channel->outbox.opening && channel->exchanges.sender)
        channel->exchanges.sender->opened = false;
    rp_outbox_clear(&channel->outbox);
    rp_decoder_destroy(&channel->decoder);
    if (fail_over(channel, was_ready)) {
        rp_channel_begin_dialling(channel);
        return;
    }
    rp_exchanges_end(&channel->exchanges, &channel->loss);
    channel->callbacks->lost(channel);
}

void rp_channel_hang_up(struct rp_client_channel *channel)
{
    rp_channel_lose(channel, &(struct rp_error){RP_UNAVAILABLE, "the connection was closed"});
}

/* ---- Receiving ---- */

static bool take_welcome(struct rp_client_channel *channel, const Rowpipe__Reply *reply,
                         struct rp_error *error)
{
    if (reply->kind_case != ROWPIPE__REPLY__KIND_WELCOME)
        return rp_bad_reply(error, "another reply before its welcome");
    const Rowpipe__Welcome *welcome = reply->welcome;
    if (welcome->version < 1 || welcome->version > RP_WIRE_VERSION)
        return rp_fail(error, RP_PROTOCOL,
                       "the daemon speaks version %" PRIu32 " of the wire, and this library versions 1 to %d",
                       welcome->version, RP_WIRE_VERSION);
    if (!welcome->max_jobs)
        return rp_bad_reply(error, "a welcome that allows no job");
    channel->wire_version = welcome->version;
    channel->max_jobs = welcome->max_jobs;
    channel->max_regions = welcome->max_regions;
    channel->exchanges.max_message_bytes = rp_min(welcome->max_message_bytes, RP_OUTBOX_MAX_MESSAGE);
    channel->chunk_bytes = welcome->chunk_bytes;
    channel->state = RP_READY;
    channel->misses = 0;
    return true;
}

/* A daemon whose device is broken sends a final status a moment before it restarts. Only the socket's close
 * then tells that it has let go of shared memory, so a connection that has any waits for that. */
static bool take_final_status(struct rp_client_channel *channel, const Rowpipe__Status *status,
                              struct rp_error *error)
{
    rp_status_to_error(status, error);
    if (error->code == RP_OK)
        return rp_bad_reply(error, "a farewell with no cause");
    if (channel->state != RP_READY || !rp_channel_is_local(channel) ||
        !channel->callbacks->shares_memory(channel))
        return false;
    channel->loss = *error;
    channel->state = RP_CLOSING;
    channel->handshake_deadline_ns = rp_now_ns() + channel->handshake_ms * RP_NS_PER_MS;
    return true;
}

static bool take_reply(struct rp_client_channel *channel, struct rp_error *error)
{
    const Rowpipe__Reply *reply = (const Rowpipe__Reply *)channel->decoder.message;
    const bool is_status = reply->kind_case == ROWPIPE__REPLY__KIND_STATUS;
    if (channel->decoder.payload_bytes && reply->kind_case != ROWPIPE__REPLY__KIND_RESULT)
        return rp_bad_reply(error, "a payload where none belongs");
    if (is_status && (reply->id == 0 || channel->state == RP_HANDSHAKING))
        return take_final_status(channel, reply->status, error);
    if (channel->state == RP_HANDSHAKING)
        return take_welcome(channel, reply, error);

    struct rp_exchange *exchange = rp_exchanges_find(&channel->exchanges, reply->id);
    if (!exchange)
        return rp_bad_reply(error, "a reply to %" PRIu64 ", which is not open", reply->id);
    if (is_status) {
        rp_exchange_conclude(exchange, reply->status);
        return true;
    }
    if (!exchange->type->receive)
        return rp_bad_reply(error, "a reply of the wrong kind");
    channel->receiver = exchange;
    return exchange->type->receive(exchange, reply, error);
}

static bool decode(struct rp_client_channel *channel, struct rp_error *error)
{
    for (;;) {
        switch (rp_decoder_next(&channel->decoder, error)) {
        case RP_DECODED_NOTHING:
            return true;
        case RP_DECODED_MESSAGE:
            if (!take_reply(channel, error))
                return false;
            break;
        case RP_DECODED_PAYLOAD:
            channel->receiver->type->receive_payload(channel->receiver);
            break;
        case RP_DECODED_ERROR:
            error->code = RP_PROTOCOL;
            rp_error_prefix(error, "a bad reply from %s: ", channel->socket.endpoint->address.text);
            return false;
        }
    }
}

/* Reads once, and tells whether more may be waiting. A short read saves the call that would find nothing,
 * except under TLS, which yields a record at a time. */
static ssize_t receive_once(struct rp_client_channel *channel, bool *more)
{
    struct rp_error error;
    size_t room;
    void *space = rp_decoder_space(&channel->decoder, &room);
    ssize_t received = rp_socket_receive(&channel->socket, space, room, &error);
    if (received > 0) {
        rp_decoder_filled(&channel->decoder, (size_t)received);
        if (!decode(channel, &error))
            received = -1;
    }
    if (received < 0)
        rp_channel_lose(channel, &error);
    *more = received == (ssize_t)room || (received > 0 && channel->socket.tls.session);
    return received;
}

static void receive(struct rp_client_channel *channel)
{
    bool more = true;
    for (ssize_t total = 0;
         more && (total < (ssize_t)BURST_BYTES || rp_tls_has_unread(&channel->socket.tls));)
        total += receive_once(channel, &more);
}

Rowpipe__Reply *rp_channel_keep_reply(struct rp_client_channel *channel)
{
    Rowpipe__Reply *reply = (Rowpipe__Reply *)channel->decoder.message;
    channel->decoder.message = NULL;
    return reply;
}

/* ---- Sending ---- */

/* What the daemon sent before it hung up may complete some jobs, or say why it went. */
static void lose_after_last_replies(struct rp_client_channel *channel, const struct rp_error *error)
{
    bool more;
    while (receive_once(channel, &more) > 0)
        continue;
    if (channel->state != RP_LOST)
        rp_channel_lose(channel, error);
}

static bool fill_outbox(struct rp_client_channel *channel)
{
    while (rp_outbox_is_empty(&channel->outbox)) {
        if (channel->state != RP_READY || !rp_exchanges_give_turn(&channel->exchanges, channel->max_jobs))
            return false;
    }
    return true;
}

/* Afterwards the outbox is empty only if there is nothing to send. */
static void transmit(struct rp_client_channel *channel)
{
    struct rp_error error;
    if (channel->state == RP_CLOSING)
        return;
    if (channel->state >= RP_HANDSHAKING && !rp_socket_flush(&channel->socket, &error))
        lose_after_last_replies(channel, &error);
    for (size_t total = 0; fill_outbox(channel) && total < BURST_BYTES;) {
        const ssize_t sent = rp_outbox_send(&channel->outbox, &channel->socket, &error);
        if (sent < 0)
            lose_after_last_replies(channel, &error);
        if (sent <= 0)
            return;
        total += (size_t)sent;
    }
}

/* ---- Dialling ---- */

/* Of several daemons, each gets a short timeout in the first round, so that a silent one does not hold up the
 * others. */
static unsigned handshake_timeout_ms(const struct rp_client_channel *channel)
{
    const bool is_first_round = channel->endpoints.count > 1 && channel->misses < channel->endpoints.count;
    return is_first_round ? (unsigned)rp_min(channel->handshake_ms, FIRST_ROUND_HANDSHAKE_MS)
                          : channel->handshake_ms;
}

void rp_channel_begin_dialling(struct rp_client_channel *channel)
{
    channel->state = RP_DIALLING;
    channel->handshake_deadline_ns = rp_now_ns() + handshake_timeout_ms(channel) * RP_NS_PER_MS;
}

static bool dial(struct rp_client_channel *channel, struct rp_error *error)
{
    const enum rp_dial outcome = rp_socket_dial(&channel->socket, error);
    if (outcome != RP_DIAL_DONE)
        return outcome == RP_DIAL_PENDING;
    if (!rp_decoder_init(&channel->decoder, &rowpipe__reply__descriptor, MAX_REPLY_BYTES, error))
        return false;

    Rowpipe__Hello hello = ROWPIPE__HELLO__INIT;
    hello.version = RP_WIRE_VERSION;
    hello.token = channel->token;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = ++channel->exchanges.last_id;
    request.kind_case = ROWPIPE__REQUEST__KIND_HELLO;
    request.hello = &hello;
    rp_outbox_add(&channel->outbox, &request, NULL, 0);

    /* Counted afresh, since a caller may have been away for longer than the daemon is given. */
    channel->handshake_deadline_ns = rp_now_ns() + handshake_timeout_ms(channel) * RP_NS_PER_MS;
    channel->state = RP_HANDSHAKING;
    return true;
}

static bool awaits_daemon(const struct rp_client_channel *channel)
{
    return rp_channel_is_connecting(channel) || channel->state == RP_CLOSING;
}

void rp_channel_check_timeout(struct rp_client_channel *channel)
{
    if (!awaits_daemon(channel) || rp_now_ns() < channel->handshake_deadline_ns)
        return;
    struct rp_error error;
    rp_error_set(&error, RP_UNAVAILABLE, "the daemon at %s did not answer within %u ms",
                 channel->socket.endpoint->address.text, channel->handshake_ms);
    rp_channel_lose(channel, &error);
}

/* ---- The loop ---- */

void rp_channel_advance(struct rp_client_channel *channel)
{
    struct rp_error error;
    rp_exchanges_wake(&channel->exchanges);
    if (channel->state == RP_LOST && rp_exchanges_are_pending(&channel->exchanges))
        rp_channel_begin_dialling(channel);
    if (channel->state == RP_DIALLING && !dial(channel, &error))
        rp_channel_lose(channel, &error);
    transmit(channel);
}

static int milliseconds_until(uint64_t deadline_ns)
{
    if (deadline_ns == UINT64_MAX)
        return -1;
    const uint64_t now_ns = rp_now_ns();
    return (int)rp_min(rp_divide_up(deadline_ns - rp_min(deadline_ns, now_ns), RP_NS_PER_MS), INT_MAX);
}

rowpipe_interest rp_channel_interest(const struct rp_client_channel *channel, uint64_t deadline_ns)
{
    deadline_ns = rp_min(deadline_ns, rp_exchanges_due_ns(&channel->exchanges));
    if (awaits_daemon(channel))
        deadline_ns = rp_min(deadline_ns, channel->handshake_deadline_ns);
    if (channel->state == RP_DIALLING && channel->socket.descriptor < 0)
        deadline_ns = rp_min(deadline_ns, rp_now_ns() + REDIAL_MS * RP_NS_PER_MS);
    if (channel->state == RP_LOST && rp_exchanges_are_pending(&channel->exchanges))
        deadline_ns = 0;

    const bool writes = channel->state != RP_CLOSING &&
                        (rp_socket_wants_to_write(&channel->socket) || !rp_outbox_is_empty(&channel->outbox));
    return (rowpipe_interest){
        .descriptor = channel->socket.descriptor,
        .events = (short)(POLLIN | (writes ? POLLOUT : 0)),
        .timeout_ms = milliseconds_until(deadline_ns),
    };
}

int rp_channel_await(struct rp_client_channel *channel, int wakeup, uint64_t deadline_ns)
{
    const rowpipe_interest interest = rp_channel_interest(channel, deadline_ns);
    struct pollfd watches[] = {{.fd = interest.descriptor, .events = interest.events},
                               {.fd = wakeup, .events = POLLIN}};
    const uint64_t until_ns =
        interest.timeout_ms < 0 ? UINT64_MAX : rp_now_ns() + interest.timeout_ms * RP_NS_PER_MS;
    if (rp_spin_poll(&channel->spinner, watches, wakeup < 0 ? 1 : 2, until_ns) < 0) {
        if (errno == EINTR)
            return -1;
        struct rp_error error;
        rp_error_set(&error, RP_FAILED, "cannot wait for the daemon: %s", strerror(errno));
        rp_channel_lose(channel, &error);
    }
    eventfd_t count;
    if (watches[1].revents)
        eventfd_read(wakeup, &count);
    return watches[0].revents;
}

void rp_channel_receive(struct rp_client_channel *channel, int events)
{
    if (events & ~POLLOUT && channel->state >= RP_HANDSHAKING)
        receive(channel);
}
