#include "daemon/net/connection.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/engine/intake.h"
#include "daemon/log.h"
#include "daemon/net/io_thread.h"
#include "daemon/net/replies.h"
#include "daemon/net/requests.h"

/* Reading stops when this much waits in the outbox, and resumes at half. Results are bounded by their slots.
 */
#define CONGESTED_BYTES (256 * RP_KIB)

/* Then the thread's other connections get their turn. */
#define READS_IN_A_TURN 8

/* The most that a peer may send as its hello. */
#define HELLO_BYTES RP_KIB

/* The longest that an acceptance waits to share a write with what follows it. */
#define WITHHOLDING_NS (10 * RP_NS_PER_MS)

static const struct rp_error peer_gone = {RP_CANCELLED, "the client went away"};

static void service(struct rp_connection *connection, bool readable);

static struct rp_connection *connection_of(struct rp_client *client)
{
    return RP_CONTAINER(client, struct rp_connection, client);
}

static void job_accepted(struct rp_client *client, const struct rp_job *job)
{
    rp_reply_acceptance(&connection_of(client)->outbox, job, connection_of(client)->version);
}

static void job_result(struct rp_client *client, const struct rp_job *job, struct rp_job_chunk *chunk)
{
    rp_reply_result(&connection_of(client)->outbox, job, chunk);
}

static void job_ended(struct rp_client *client, const struct rp_job *job)
{
    rp_reply_job_status(&connection_of(client)->outbox, job);
}

static void request_done(struct rp_client *client, uint64_t id, const struct rp_error *failure)
{
    rp_reply_status(&connection_of(client)->outbox, id, failure);
}

static void wake(struct rp_client *client)
{
    service(connection_of(client), false);
}

static const struct rp_front front = {job_accepted, job_result, job_ended, request_done, wake};

static void begin_closing(struct rp_connection *connection, const struct rp_error *cause)
{
    if (connection->closing)
        return;
    rp_log(cause->code == RP_CANCELLED || cause == rp_engine_refusal(connection->client.engine) ? RP_DEBUG
                                                                                                : RP_INFO,
           "closing a connection: %s", cause->message);
    connection->closing = true;
    connection->farewell = *cause;
    uv_poll_stop(&connection->poll);
    rp_client_fail_jobs(&connection->client, cause);
}

static void timer_closed(uv_handle_t *handle)
{
    struct rp_connection *connection = RP_CONTAINER(handle, struct rp_connection, patience.timer);
    rp_io_thread_forget(connection->thread, connection);
    free(connection);
}

static void poll_closed(uv_handle_t *handle)
{
    struct rp_connection *connection = RP_CONTAINER(handle, struct rp_connection, poll);
    uv_close((uv_handle_t *)&connection->patience.timer, timer_closed);
}

static void say_farewell(struct rp_connection *connection)
{
    if (connection->farewell.code != RP_CANCELLED)
        rp_reply_status(&connection->outbox, 0, &connection->farewell);
    rp_outbox_flush(&connection->outbox, &connection->channel);
}

/* The socket outlives the jobs, so that a client which sees it close knows that its regions are left alone.
 */
static void finish_closing(struct rp_connection *connection)
{
    say_farewell(connection);
    rp_outbox_clear(&connection->outbox);
    rp_client_destroy(&connection->client);
    rp_decoder_destroy(&connection->decoder);
    connection->client.engine->counters.clients--;
    uv_close((uv_handle_t *)&connection->poll, poll_closed);
    rp_channel_close(&connection->channel);
}

static void end_reading(struct rp_connection *connection)
{
    connection->reading = RP_READ_ENDED;
    if (rp_decoder_between_frames(&connection->decoder))
        rp_client_end_input(&connection->client);
    else
        begin_closing(connection,
                      &(struct rp_error){RP_PROTOCOL, "the client stopped sending inside a frame"});
}

/* Reads once, straight to where the bytes belong. True if the socket may well have more. */
static bool receive(struct rp_connection *connection)
{
    if (rp_decoder_between_frames(&connection->decoder))
        rp_channel_drop_descriptors(
            &connection->channel); /* they came with frames that had no use for them */

    size_t room;
    struct rp_error error;
    void *space = rp_decoder_space(&connection->decoder, &room);
    const ssize_t size = rp_channel_read(&connection->channel, space, room, &error);
    if (size > 0) {
        rp_decoder_filled(&connection->decoder, (size_t)size);
        connection->moved = true;
    } else if (size == RP_CHANNEL_ENDED) {
        end_reading(connection);
    } else if (size == RP_CHANNEL_LOST) {
        begin_closing(connection, &error);
    }
    return size == (ssize_t)room;
}

/* Points the decoder at the intake's next part, once that has room, and away from it if the intake has
 * closed. */
static void follow_intake(struct rp_connection *connection)
{
    if (connection->reading != RP_AWAIT_ROOM && connection->reading != RP_READ_PAYLOAD)
        return;
    uint64_t bytes;
    void *part;
    if (!rp_intake_open(&connection->client)) {
        rp_decoder_discard(&connection->decoder);
        connection->reading = RP_READ_FRAMES;
    } else if (connection->reading == RP_AWAIT_ROOM && (part = rp_intake_part(&connection->client, &bytes))) {
        rp_decoder_route(&connection->decoder, part, bytes);
        connection->reading = RP_READ_PAYLOAD;
    }
}

static bool may_read(struct rp_connection *connection)
{
    follow_intake(connection);
    connection->congested = connection->outbox.heap_bytes > CONGESTED_BYTES / (connection->congested ? 2 : 1);
    return !connection->closing && !connection->congested &&
           (connection->reading == RP_READ_FRAMES || connection->reading == RP_READ_PAYLOAD);
}

/* Returns true when it has used every byte in hand, and false when something made it pause. */
static bool read_frames(struct rp_connection *connection, unsigned *reads_left)
{
    struct rp_error error;
    while (may_read(connection)) {
        switch (rp_decoder_next(&connection->decoder, &error)) {
        case RP_DECODED_NOTHING:
            if (!*reads_left && !rp_channel_holds_bytes(&connection->channel))
                return true;
            *reads_left = receive(connection) && *reads_left ? *reads_left - 1 : 0;
            break;
        case RP_DECODED_MESSAGE:
            if (!rp_take_request(connection, &error))
                begin_closing(connection, &error);
            connection->reading = RP_AWAIT_ROOM;
            break;
        case RP_DECODED_PAYLOAD:
            rp_intake_filled(&connection->client);
            connection->reading = RP_AWAIT_ROOM;
            break;
        case RP_DECODED_ERROR:
            if (!connection->greeted && error.code == RP_LIMIT)
                rp_error_set(&error, RP_LIMIT, "a hello may have at most %" PRIu64 " bytes", HELLO_BYTES);
            begin_closing(connection, &error);
            break;
        }
    }
    return false;
}

/* A lone job whose one chunk is complete needs nothing of the client, which so need wake only once. */
static uint64_t withhold_until(const struct rp_connection *connection)
{
    const struct rp_client *client = &connection->client;
    if (client->job_count != 1 || client->chunk_count != 1 || client->jobs_wanting_input ||
        !rp_outbox_has_only_acceptance(&connection->outbox))
        return 0;
    const uint64_t until_ns =
        RP_CONTAINER(client->jobs.next, struct rp_job, link)->opened_ns + WITHHOLDING_NS;
    return rp_now_ns() < until_ns ? until_ns : 0;
}

static void write_frames(struct rp_connection *connection)
{
    if ((connection->withheld_until_ns = withhold_until(connection)))
        return;
    const ssize_t written = rp_outbox_flush(&connection->outbox, &connection->channel);
    if (written < 0)
        begin_closing(connection, &peer_gone);
    connection->moved |= written > 0;
}

static void polled(uv_poll_t *poll, int status, int events)
{
    struct rp_connection *connection = RP_CONTAINER(poll, struct rp_connection, poll);
    connection->thread->heard = true;
    if (status < 0 || (events & UV_PRIORITIZED))
        begin_closing(connection, &peer_gone);
    service(connection, (events & UV_READABLE) || connection->channel.read_must_send);
}

static void watch(struct rp_connection *connection)
{
    const bool reading = may_read(connection);
    const bool writing = !rp_outbox_empty(&connection->outbox) && !connection->withheld_until_ns;
    /* libuv reports a hang-up as whatever is watched. UV_DISCONNECT would report a half-close too, without
     * end, whereas no client sends urgent data: so UV_PRIORITIZED stands for a hang-up and nothing else. */
    const int events = (reading ? UV_READABLE : UV_PRIORITIZED) |
                       (writing || (reading && connection->channel.read_must_send) ? UV_WRITABLE : 0);
    if (events != connection->watched)
        uv_poll_start(&connection->poll, connection->watched = events, polled);

    const bool input_due =
        rp_client_owes_input(&connection->client) || !rp_decoder_between_frames(&connection->decoder);
    rp_patience_review(connection, writing || (reading && input_due), connection->moved);
    connection->moved = false;
}

/* Does all that can be done now. Every event in a connection's life ends here. */
static void service(struct rp_connection *connection, bool readable)
{
    unsigned reads_left = readable ? READS_IN_A_TURN : 0;
    while (!connection->closing) {
        const bool drained = read_frames(connection, &reads_left);
        write_frames(connection);
        /* Writing frees slots and room in the outbox, which may be all that reading had paused for. */
        if (drained || !may_read(connection))
            break;
    }

    const bool idle = rp_client_idle(&connection->client);
    if (connection->reading == RP_READ_ENDED && idle && rp_outbox_empty(&connection->outbox))
        begin_closing(connection, &peer_gone);
    const struct rp_error *refusal = rp_engine_refusal(connection->client.engine);
    if (refusal && idle && rp_outbox_empty(&connection->outbox))
        begin_closing(connection, refusal);
    if (!connection->closing)
        watch(connection);
    else if (rp_patience_end(connection) && idle && !uv_is_closing((uv_handle_t *)&connection->poll))
        finish_closing(connection);
}

void rp_connection_service(struct rp_connection *connection)
{
    service(connection, false);
}

void rp_connection_close(struct rp_connection *connection, const struct rp_error *cause)
{
    begin_closing(connection, cause);
    service(connection, false);
}

void rp_connection_desert(struct rp_connection *connection)
{
    if (uv_is_closing((uv_handle_t *)&connection->poll))
        return;
    /* A status promises that no device will write to the job's region. There, the farewell must do. */
    RP_LIST_EACH (link, &connection->client.jobs) {
        const struct rp_job *job = RP_CONTAINER(link, struct rp_job, link);
        if (!job->result.region && !job->ring.region)
            rp_reply_job_status(&connection->outbox, job);
    }
    say_farewell(connection);
    connection->outbox.broken = true; /* so that a chunk which comes back after all adds nothing */
}

static bool admit(struct rp_connection *connection, struct rp_error *error)
{
    struct rp_engine *engine = connection->client.engine;
    struct rp_channel *channel = &connection->channel;
    const bool has_room = ++engine->counters.clients <= engine->limits.connections;
    if (connection->transport == RP_TLS &&
        !(channel->tls = rp_gate_start_tls(connection->thread->all->gate, channel->socket)))
        return rp_out_of_memory(error);
    if (!has_room)
        return rp_fail(error, RP_BUSY,
                       "the daemon has all the connections that it may; limits.connections is %" PRIu64,
                       engine->limits.connections);
    if (!rp_decoder_init(&connection->decoder, &rowpipe__request__descriptor, engine->limits.message, error))
        return false;
    connection->decoder.max_message_bytes = HELLO_BYTES;
    return true;
}

bool rp_connection_open(struct rp_io_thread *thread, int socket, enum rp_transport transport)
{
    struct rp_connection *connection = calloc(1, sizeof *connection);
    if (!connection || uv_poll_init(&thread->loop, &connection->poll, socket) != 0) {
        free(connection);
        return false;
    }
    connection->thread = thread;
    connection->transport = transport;
    connection->channel.socket = socket;
    rp_client_init(&connection->client, thread->all->engine, &thread->mailbox, &front);
    rp_outbox_init(&connection->outbox);
    rp_patience_init(connection, &thread->loop);
    rp_list_append(&thread->connections, &connection->link);

    struct rp_error error;
    if (!admit(connection, &error))
        begin_closing(connection, &error);
    service(connection, true);
    return true;
}
