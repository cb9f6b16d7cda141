#include "client/lib/connection.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/deadline.h"
#include "client/lib/job.h"
#include "client/lib/region.h"

#define DEFAULT_GREETING_MS 30000
#define REDIAL_MS 2
#define MAX_REPLY_BYTES RP_MIB

/* Each direction stops after about this much, so that neither starves the other, nor the caller's timeout. */
#define BURST_BYTES RP_MIB

static void lose(rowpipe_connection *connection, const struct rp_error *error)
{
    connection->state = RP_LOST;
    connection->loss = *error;
    rp_socket_close(&connection->socket);
    /* A daemon that had gone before a request left has not begun it, and so has spent nothing. */
    if (connection->outbox.opening && connection->exchanges.sender)
        connection->exchanges.sender->opened = false;
    rp_outbox_clear(&connection->outbox);
    rp_decoder_destroy(&connection->decoder);
    rp_exchanges_end(&connection->exchanges, error);
    rp_regions_forget_daemon(connection);
    rp_keeper_forget_daemon(&connection->keeper);
}

/* ---- Receiving ---- */

static bool take_welcome(rowpipe_connection *connection, const Rowpipe__Reply *reply, struct rp_error *error)
{
    if (reply->kind_case != ROWPIPE__REPLY__KIND_WELCOME)
        return rp_bad_reply(error, "another reply before its welcome");
    const Rowpipe__Welcome *welcome = reply->welcome;
    if (welcome->version != RP_WIRE_VERSION)
        return rp_fail(error, RP_PROTOCOL,
                       "the daemon speaks version %" PRIu32 " of the wire, and this library version %d",
                       welcome->version, RP_WIRE_VERSION);
    if (!welcome->max_jobs)
        return rp_bad_reply(error, "a welcome that allows no job");
    connection->max_jobs = welcome->max_jobs;
    connection->max_regions = welcome->max_regions;
    connection->max_message_bytes = rp_min(welcome->max_message_bytes, RP_OUTBOX_MAX_MESSAGE);
    connection->chunk_bytes = welcome->chunk_bytes;
    connection->state = RP_READY;
    return true;
}

static bool take_reply(rowpipe_connection *connection, struct rp_error *error)
{
    const Rowpipe__Reply *reply = (const Rowpipe__Reply *)connection->decoder.message;
    const bool is_status = reply->kind_case == ROWPIPE__REPLY__KIND_STATUS;
    if (connection->decoder.payload_bytes && reply->kind_case != ROWPIPE__REPLY__KIND_RESULT)
        return rp_bad_reply(error, "a payload where none belongs");
    if (is_status && (reply->id == 0 || connection->state == RP_GREETING)) {
        rp_status_to_error(reply->status, error);
        return error->code == RP_OK ? rp_bad_reply(error, "a farewell with no cause") : false;
    }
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
            rp_error_prefix(error, "a bad reply from %s: ", connection->socket.address.text);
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

static void begin_dialling(rowpipe_connection *connection)
{
    connection->state = RP_DIALLING;
    connection->greeting_deadline_ns = rp_now_ns() + connection->greeting_ms * RP_NS_PER_MS;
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
    connection->greeting_deadline_ns = rp_now_ns() + connection->greeting_ms * RP_NS_PER_MS;
    connection->state = RP_GREETING;
    return true;
}

static bool is_connecting(const rowpipe_connection *connection)
{
    return connection->state == RP_DIALLING || connection->state == RP_GREETING;
}

static void give_up_if_late(rowpipe_connection *connection)
{
    if (!is_connecting(connection) || rp_now_ns() < connection->greeting_deadline_ns)
        return;
    struct rp_error error;
    rp_error_set(&error, RP_UNAVAILABLE, "the daemon at %s did not answer within %u ms",
                 connection->socket.address.text, connection->greeting_ms);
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
        begin_dialling(connection);
    if (connection->state == RP_DIALLING && !dial(connection, &error))
        lose(connection, &error);
    transmit(connection);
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
    if (is_connecting(connection))
        deadline_ns = rp_min(deadline_ns, connection->greeting_deadline_ns);
    if (connection->state == RP_DIALLING && connection->socket.descriptor < 0)
        deadline_ns = rp_min(deadline_ns, rp_now_ns() + REDIAL_MS * RP_NS_PER_MS);
    if (connection->state == RP_LOST && rp_exchanges_are_pending(&connection->exchanges))
        deadline_ns = 0;

    const bool writes =
        rp_socket_wants_to_write(&connection->socket) || !rp_outbox_is_empty(&connection->outbox);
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
    return interest_until(connection, UINT64_MAX);
}

uint64_t rowpipe_connection_retries(const rowpipe_connection *connection)
{
    return connection->exchanges.retries;
}

/* Waits for something to happen, and deals with it. False if a signal was caught. */
static bool run_once(rowpipe_connection *connection, uint64_t deadline_ns)
{
    const rowpipe_interest interest = interest_until(connection, deadline_ns);
    struct pollfd watch = {.fd = interest.descriptor, .events = interest.events};
    if (poll(&watch, 1, interest.timeout_ms) < 0) {
        if (errno == EINTR)
            return false;
        struct rp_error error;
        rp_error_set(&error, RP_FAILED, "cannot wait for the daemon: %s", strerror(errno));
        lose(connection, &error);
    }
    if (watch.revents & ~POLLOUT && connection->state >= RP_GREETING)
        receive(connection);
    enforce_deadlines(connection);
    rp_connection_advance(connection);
    give_up_if_late(connection);
    return true;
}

bool rp_connection_poll(struct rp_exchange *exchange, int timeout_ms)
{
    const uint64_t deadline_ns = timeout_ms < 0 ? UINT64_MAX : rp_now_ns() + timeout_ms * RP_NS_PER_MS;
    while (exchange->phase != RP_IDLE && run_once(exchange->connection, deadline_ns) &&
           rp_now_ns() < deadline_ns)
        continue;
    return exchange->phase == RP_IDLE;
}

void rp_connection_wait(struct rp_exchange *exchange)
{
    while (exchange->phase != RP_IDLE)
        run_once(exchange->connection, UINT64_MAX);
}

/* ---- Opening and closing ---- */

/* NULL if there is no option, and the variable is unset or empty. */
static const char *option_or(const char *option, const char *variable)
{
    const char *value = getenv(variable);
    return option ? option : value && *value ? value : NULL;
}

static bool take_token(rowpipe_connection *connection, const char *option, struct rp_error *error)
{
    const char *token = option_or(option, "ROWPIPE_TOKEN");
    if (!token)
        return true;
    if (!rp_check_token(token, error)) {
        rp_error_prefix(error, "%s: ", option ? "rowpipe_connect_options.token" : "ROWPIPE_TOKEN");
        return false;
    }
    memcpy(connection->token, token, strlen(token));
    return true;
}

/* A daemon that turns the call away is full or restarting, which passes. One that is absent or silent is
 * reported at once. */
static bool greet(rowpipe_connection *connection)
{
    for (unsigned retries = 0;; retries++) {
        begin_dialling(connection);
        rp_connection_advance(connection);
        while (is_connecting(connection))
            run_once(connection, UINT64_MAX);
        if (connection->state == RP_READY)
            return true;
        if (retries == RP_RETRIES || !connection->socket.answered ||
            !rp_code_is_retryable(connection->loss.code) || rp_now_ns() >= connection->greeting_deadline_ns)
            return false;
        connection->exchanges.retries++;
        const uint64_t due_ns = rp_now_ns() + rp_retry_pause_ms(retries) * RP_NS_PER_MS;
        while (rp_now_ns() < due_ns)
            run_once(connection, due_ns);
    }
}

static bool establish(rowpipe_connection *connection, const rowpipe_connect_options *given,
                      struct rp_error *error)
{
    rowpipe_connect_options options;
    if (!rp_import_options(given, &options, sizeof options, "rowpipe_connect_options", error) ||
        !take_token(connection, options.token, error) ||
        !rp_socket_init(&connection->socket, option_or(options.address, "ROWPIPE_ADDRESS"),
                        option_or(options.ca_file, "ROWPIPE_CA_FILE"), error) ||
        !rp_outbox_init(&connection->outbox, error))
        return false;
    connection->greeting_ms = options.timeout_ms ? options.timeout_ms : DEFAULT_GREETING_MS;
    if (greet(connection))
        return true;
    *error = connection->loss;
    return false;
}

rowpipe_connection *rowpipe_connect(const rowpipe_connect_options *options, rowpipe_error *error)
{
    struct rp_error failure;
    rowpipe_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        rp_out_of_memory(&failure);
        return rp_export_error(&failure, error);
    }
    connection->socket.descriptor = -1;
    connection->next_deadline_ns = UINT64_MAX;
    rp_exchanges_init(&connection->exchanges);
    rp_list_init(&connection->jobs);
    rp_list_init(&connection->regions);
    rp_keeper_init(&connection->keeper, connection);
    if (establish(connection, options, &failure))
        return connection;
    rowpipe_close(connection);
    return rp_export_error(&failure, error);
}

void rowpipe_close(rowpipe_connection *connection)
{
    if (!connection)
        return;
    rp_socket_destroy(&connection->socket);
    rp_jobs_destroy(connection);
    rp_regions_destroy(connection);
    free(connection->driver);
    rp_keeper_destroy(&connection->keeper);
    rp_decoder_destroy(&connection->decoder);
    rp_outbox_destroy(&connection->outbox);
    explicit_bzero(connection->token, sizeof connection->token);
    free(connection);
}
