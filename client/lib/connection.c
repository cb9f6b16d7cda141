#include "client/lib/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

#include "client/lib/crew.h"
#include "client/lib/deadline.h"
#include "client/lib/region.h"
#include "client/lib/spread.h"

#define HASTY_GREETING_MS 1000
#define REDIAL_MS 2
#define SILENCE_MS 1000
#define MAX_REPLY_BYTES RP_MIB

/* Each direction stops after about this much, so that neither starves the other, nor the caller's timeout. */
#define BURST_BYTES RP_MIB

/* Turns to the next of several daemons. True while a call has yet to go round all of them twice. */
static bool move_on(rowpipe_connection *connection, bool was_ready)
{
    const struct rp_endpoints *endpoints = &connection->endpoints;
    if (endpoints->count < 2)
        return false;
    connection->socket.endpoint = rp_endpoint_after(endpoints, connection->socket.endpoint, 1);
    connection->misses = was_ready ? 0 : (connection->misses + 1) % (2 * endpoints->count);
    if (!was_ready && !connection->misses)
        rp_error_prefix(&connection->loss, "none of the %zu daemons can be used: ", endpoints->count);
    return connection->misses > 0;
}

static bool peer_has_closed(const struct rp_socket *socket)
{
    struct pollfd watch = {.fd = socket->descriptor};
    return poll(&watch, 1, 0) > 0 && watch.revents & POLLHUP;
}

static void lose(rowpipe_connection *connection, const struct rp_error *error)
{
    const bool was_ready = connection->state >= RP_READY;
    /* A farewell says more than the close that follows it, and a refusal more than another daemon's absence.
     */
    if (connection->state != RP_PARTING &&
        (!connection->misses || rp_code_is_retryable(connection->loss.code)))
        connection->loss = *error;
    connection->was_closed_by_daemon = was_ready && peer_has_closed(&connection->socket);
    connection->state = RP_LOST;
    rp_crew_unwatch(connection);
    rp_socket_close(&connection->socket);
    /* A daemon that had gone before a request left has not begun it, and so has spent nothing. */
    if (connection->outbox.opening && connection->exchanges.sender)
        connection->exchanges.sender->opened = false;
    rp_outbox_clear(&connection->outbox);
    rp_decoder_destroy(&connection->decoder);
    if (move_on(connection, was_ready)) {
        rp_connection_begin_dialling(connection);
        return;
    }
    rp_exchanges_end(&connection->exchanges, &connection->loss);
    rp_regions_forget_daemon(connection);
    rp_keeper_forget_daemon(&connection->keeper);
}

void rp_connection_hang_up(rowpipe_connection *connection)
{
    lose(connection, &(struct rp_error){RP_UNAVAILABLE, "the connection was closed"});
}

/* ---- Receiving ---- */

static bool take_welcome(rowpipe_connection *connection, const Rowpipe__Reply *reply, struct rp_error *error)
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
    connection->wire_version = welcome->version;
    connection->max_jobs = welcome->max_jobs;
    connection->max_regions = welcome->max_regions;
    connection->max_message_bytes = rp_min(welcome->max_message_bytes, RP_OUTBOX_MAX_MESSAGE);
    connection->chunk_bytes = welcome->chunk_bytes;
    connection->state = RP_READY;
    connection->misses = 0;
    return true;
}

/* A daemon whose device is broken says farewell a moment before it restarts. Only the socket's close then
 * tells that it has let go of shared memory, so a connection that has any waits for that. */
static bool take_farewell(rowpipe_connection *connection, const Rowpipe__Status *status,
                          struct rp_error *error)
{
    rp_status_to_error(status, error);
    if (error->code == RP_OK)
        return rp_bad_reply(error, "a farewell with no cause");
    if (connection->state != RP_READY || !rp_connection_is_local(connection) ||
        rp_list_empty(&connection->regions))
        return false;
    connection->loss = *error;
    connection->state = RP_PARTING;
    connection->greeting_deadline_ns = rp_now_ns() + connection->greeting_ms * RP_NS_PER_MS;
    return true;
}

static bool take_reply(rowpipe_connection *connection, struct rp_error *error)
{
    const Rowpipe__Reply *reply = (const Rowpipe__Reply *)connection->decoder.message;
    const bool is_status = reply->kind_case == ROWPIPE__REPLY__KIND_STATUS;
    if (connection->decoder.payload_bytes && reply->kind_case != ROWPIPE__REPLY__KIND_RESULT)
        return rp_bad_reply(error, "a payload where none belongs");
    if (is_status && (reply->id == 0 || connection->state == RP_GREETING))
        return take_farewell(connection, reply->status, error);
    if (connection->state == RP_GREETING)
        return take_welcome(connection, reply, error);

    struct rp_exchange *exchange = rp_exchanges_find(&connection->exchanges, reply->id);
    if (!exchange)
        return rp_bad_reply(error, "a reply to %" PRIu64 ", which is not open", reply->id);
    if (is_status) {
        rp_exchange_conclude(exchange, reply->status);
        return true;
    }
    if (!exchange->type->receive)
        return rp_bad_reply(error, "a reply of the wrong kind");
    connection->receiver = exchange;
    return exchange->type->receive(exchange, reply, error);
}

static bool decode(rowpipe_connection *connection, struct rp_error *error)
{
    for (;;) {
        switch (rp_decoder_next(&connection->decoder, error)) {
        case RP_DECODED_NOTHING:
            return true;
        case RP_DECODED_MESSAGE:
            if (!take_reply(connection, error))
                return false;
            break;
        case RP_DECODED_PAYLOAD:
            connection->receiver->type->receive_payload(connection->receiver);
            break;
        case RP_DECODED_ERROR:
            error->code = RP_PROTOCOL;
            rp_error_prefix(error, "a bad reply from %s: ", connection->socket.endpoint->address.text);
            return false;
        }
    }
}

/* Reads once, and tells whether more may be waiting. A short read saves the call that would find nothing,
 * except under TLS, which yields a record at a time. */
static ssize_t receive_once(rowpipe_connection *connection, bool *more)
{
    struct rp_error error;
    size_t room;
    void *space = rp_decoder_space(&connection->decoder, &room);
    ssize_t received = rp_socket_receive(&connection->socket, space, room, &error);
    if (received > 0) {
        rp_decoder_filled(&connection->decoder, (size_t)received);
        if (!decode(connection, &error))
            received = -1;
    }
    if (received < 0)
        lose(connection, &error);
    *more = received == (ssize_t)room || (received > 0 && connection->socket.tls.session);
    return received;
}

static void receive(rowpipe_connection *connection)
{
    bool more = true;
    for (ssize_t total = 0;
         more && (total < (ssize_t)BURST_BYTES || rp_tls_has_unread(&connection->socket.tls));)
        total += receive_once(connection, &more);
}

Rowpipe__Reply *rp_connection_keep_reply(rowpipe_connection *connection)
{
    Rowpipe__Reply *reply = (Rowpipe__Reply *)connection->decoder.message;
    connection->decoder.message = NULL;
    return reply;
}

/* ---- Sending ---- */

/* What the daemon sent before it hung up may end some jobs well, or say why it went. */
static void lose_after_last_replies(rowpipe_connection *connection, const struct rp_error *error)
{
    bool more;
    while (receive_once(connection, &more) > 0)
        continue;
    if (connection->state != RP_LOST)
        lose(connection, error);
}

static bool fill_outbox(rowpipe_connection *connection)
{
    while (rp_outbox_is_empty(&connection->outbox)) {
        if (connection->state != RP_READY ||
            !rp_exchanges_give_turn(&connection->exchanges, connection->max_jobs))
            return false;
    }
    return true;
}

/* Afterwards the outbox is empty only if there is nothing to send. */
static void transmit(rowpipe_connection *connection)
{
    struct rp_error error;
    if (connection->state == RP_PARTING)
        return;
    if (connection->state >= RP_GREETING && !rp_socket_flush(&connection->socket, &error))
        lose_after_last_replies(connection, &error);
    for (size_t total = 0; fill_outbox(connection) && total < BURST_BYTES;) {
        const ssize_t sent = rp_outbox_send(&connection->outbox, &connection->socket, &error);
        if (sent < 0)
            lose_after_last_replies(connection, &error);
        if (sent <= 0)
            return;
        total += (size_t)sent;
    }
}

/* ---- Dialling ---- */

/* Of several daemons, each has only a moment at first, so that a silent one does not hold up the others. */
static unsigned patience_ms(const rowpipe_connection *connection)
{
    const bool is_hasty = connection->endpoints.count > 1 && connection->misses < connection->endpoints.count;
    return is_hasty ? (unsigned)rp_min(connection->greeting_ms, HASTY_GREETING_MS) : connection->greeting_ms;
}

void rp_connection_begin_dialling(rowpipe_connection *connection)
{
    connection->state = RP_DIALLING;
    connection->greeting_deadline_ns = rp_now_ns() + patience_ms(connection) * RP_NS_PER_MS;
}

static bool dial(rowpipe_connection *connection, struct rp_error *error)
{
    const enum rp_dial outcome = rp_socket_dial(&connection->socket, error);
    if (outcome != RP_DIAL_DONE)
        return outcome == RP_DIAL_PENDING;
    if (!rp_decoder_init(&connection->decoder, &rowpipe__reply__descriptor, MAX_REPLY_BYTES, error))
        return false;

    Rowpipe__Hello hello = ROWPIPE__HELLO__INIT;
    hello.version = RP_WIRE_VERSION;
    hello.token = connection->token;
    Rowpipe__Request request = ROWPIPE__REQUEST__INIT;
    request.id = ++connection->exchanges.last_id;
    request.kind_case = ROWPIPE__REQUEST__KIND_HELLO;
    request.hello = &hello;
    rp_outbox_add(&connection->outbox, &request, NULL, 0);

    /* Counted afresh, since a caller may have been away for longer than the daemon is given. */
    connection->greeting_deadline_ns = rp_now_ns() + patience_ms(connection) * RP_NS_PER_MS;
    connection->state = RP_GREETING;
    return true;
}

static bool awaits_daemon(const rowpipe_connection *connection)
{
    return rp_connection_is_connecting(connection) || connection->state == RP_PARTING;
}

static void give_up_if_late(rowpipe_connection *connection)
{
    if (!awaits_daemon(connection) || rp_now_ns() < connection->greeting_deadline_ns)
        return;
    struct rp_error error;
    rp_error_set(&error, RP_UNAVAILABLE, "the daemon at %s did not answer within %u ms",
                 connection->socket.endpoint->address.text, connection->greeting_ms);
    lose(connection, &error);
}

/* ---- The loop ---- */

static void enforce_deadlines(rowpipe_connection *connection)
{
    struct rp_error error;
    if (!rp_deadlines_enforce(connection, &error))
        lose(connection, &error);
}

void rp_connection_advance(rowpipe_connection *connection)
{
    struct rp_error error;
    rp_exchanges_wake(&connection->exchanges);
    if (connection->state == RP_LOST && rp_exchanges_are_pending(&connection->exchanges))
        rp_connection_begin_dialling(connection);
    if (connection->state == RP_DIALLING && !dial(connection, &error))
        lose(connection, &error);
    transmit(connection);
    if (connection->crew)
        rp_spreads_tend(connection);
}

static int milliseconds_until(uint64_t deadline_ns)
{
    if (deadline_ns == UINT64_MAX)
        return -1;
    const uint64_t now_ns = rp_now_ns();
    return (int)rp_min(rp_divide_up(deadline_ns - rp_min(deadline_ns, now_ns), RP_NS_PER_MS), INT_MAX);
}

static rowpipe_interest interest_until(const rowpipe_connection *connection, uint64_t deadline_ns)
{
    deadline_ns = rp_min(deadline_ns, rp_exchanges_due_ns(&connection->exchanges));
    deadline_ns = rp_min(deadline_ns, connection->next_deadline_ns);
    if (awaits_daemon(connection))
        deadline_ns = rp_min(deadline_ns, connection->greeting_deadline_ns);
    if (connection->state == RP_DIALLING && connection->socket.descriptor < 0)
        deadline_ns = rp_min(deadline_ns, rp_now_ns() + REDIAL_MS * RP_NS_PER_MS);
    if (connection->state == RP_LOST && rp_exchanges_are_pending(&connection->exchanges))
        deadline_ns = 0;

    const bool writes = connection->state != RP_PARTING && (rp_socket_wants_to_write(&connection->socket) ||
                                                            !rp_outbox_is_empty(&connection->outbox));
    return (rowpipe_interest){
        .descriptor = connection->socket.descriptor,
        .events = (short)(POLLIN | (writes ? POLLOUT : 0)),
        .timeout_ms = milliseconds_until(deadline_ns),
    };
}

rowpipe_interest rowpipe_connection_interest(const rowpipe_connection *connection)
{
    /* With no job to poll, the caller could not clear an event, and would spin on a hang-up. */
    if (rp_list_empty(&connection->jobs))
        return (rowpipe_interest){.descriptor = -1, .timeout_ms = -1};
    return rp_crew_widen(connection, interest_until(connection, UINT64_MAX));
}

const char *rowpipe_connection_address(const rowpipe_connection *connection)
{
    return connection->socket.endpoint->address.text;
}

uint64_t rowpipe_connection_retries(const rowpipe_connection *connection)
{
    return connection->exchanges.retries;
}

int rp_connection_await(rowpipe_connection *connection, int bell, uint64_t deadline_ns)
{
    const rowpipe_interest interest = interest_until(connection, deadline_ns);
    struct pollfd watches[] = {{.fd = interest.descriptor, .events = interest.events},
                               {.fd = bell, .events = POLLIN}};
    const uint64_t until_ns =
        interest.timeout_ms < 0 ? UINT64_MAX : rp_now_ns() + interest.timeout_ms * RP_NS_PER_MS;
    if (rp_spin_poll(&connection->spinner, watches, bell < 0 ? 1 : 2, until_ns) < 0) {
        if (errno == EINTR)
            return -1;
        struct rp_error error;
        rp_error_set(&error, RP_FAILED, "cannot wait for the daemon: %s", strerror(errno));
        lose(connection, &error);
    }
    eventfd_t rings;
    if (watches[1].revents)
        eventfd_read(bell, &rings);
    return watches[0].revents;
}

void rp_connection_handle(rowpipe_connection *connection, int events)
{
    if (events & ~POLLOUT && connection->state >= RP_GREETING)
        receive(connection);
    enforce_deadlines(connection);
    rp_connection_advance(connection);
    give_up_if_late(connection);
}

bool rp_connection_run_once(rowpipe_connection *connection, uint64_t deadline_ns)
{
    const bool had_crew = connection->crew;
    const int bell = rp_crew_bell(connection);
    /* A fork has ended the jobs that were spread, and there may be nothing left to wait for. */
    const int events = rp_connection_await(connection, bell, had_crew && !connection->crew ? 0 : deadline_ns);
    if (events >= 0)
        rp_connection_handle(connection, events);
    return events >= 0;
}

bool rp_connection_poll(struct rp_exchange *exchange, int timeout_ms)
{
    const uint64_t deadline_ns = timeout_ms < 0 ? UINT64_MAX : rp_now_ns() + timeout_ms * RP_NS_PER_MS;
    while (exchange->phase != RP_IDLE && rp_connection_run_once(exchange->connection, deadline_ns) &&
           rp_now_ns() < deadline_ns)
        continue;
    return exchange->phase == RP_IDLE;
}

bool rp_connection_run_patiently(rowpipe_connection *connection, struct rp_error *error)
{
    const uint64_t until_ns = connection->should_stop ? rp_now_ns() + SILENCE_MS * RP_NS_PER_MS : UINT64_MAX;
    rp_connection_run_once(connection, until_ns);
    return !connection->should_stop || rp_now_ns() < until_ns ||
           !connection->should_stop(connection->stop_context) ||
           rp_fail(error, RP_UNAVAILABLE, "the daemon at %s is silent, and the caller gave up",
                   connection->socket.endpoint->address.text);
}

static void give_up(struct rp_exchange *exchange, const struct rp_error *error)
{
    exchange->retries = RP_RETRIES;
    if (exchange->phase == RP_SPREAD)
        rp_job_cancel(RP_CONTAINER(exchange, rowpipe_job, exchange));
    else if (exchange->opened)
        lose(exchange->connection, error);
    else
        rp_exchange_end(exchange, error);
}

void rp_connection_wait(struct rp_exchange *exchange)
{
    struct rp_error error;
    while (exchange->phase != RP_IDLE)
        if (!rp_connection_run_patiently(exchange->connection, &error) && exchange->phase != RP_IDLE)
            give_up(exchange, &error);
}
