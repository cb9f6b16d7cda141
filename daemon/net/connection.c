#include "daemon/net/connection.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/engine/job/intake.h"
#include "daemon/engine/job/teardown.h"
#include "daemon/net/eviction.h"
#include "daemon/net/replies.h"
#include "daemon/net/requests.h"
#include "daemon/net/timeouts.h"

/* Reading stops when this much waits in the outbox, and resumes at half. Results are bounded by their
 * slots. */
#define CONGESTED_BYTES (256 * RP_KIB)

/* Then the thread's other connections get their turn. */
#define READS_IN_A_TURN 8

/* The most that a peer may send as its hello. */
#define HELLO_BYTES RP_KIB

/* The longest that an acceptance waits to share a write with what follows it. */
#define WITHHOLDING_NS (10 * RP_NS_PER_MS)

struct rp_connection {
    struct rp_peer peer;
    struct rp_connection_set *set;
    struct rp_link link;
    uv_poll_t poll;
    int watched; /* libuv's events */
    struct rp_timeouts timeouts;
    struct rp_eviction eviction;

    enum { RP_READ_FRAMES, RP_AWAIT_ROOM, RP_READ_PAYLOAD, RP_READ_ENDED } reading;
    uint64_t withheld_until_ns; /* an acceptance waits to leave with its job's status; otherwise 0 */
    bool congested;             /* too many replies wait for the peer to read them */
    bool moved;                 /* bytes have passed since the timeouts were last told */
    struct rp_error close_reason;
};

static const struct rp_error peer_gone = {RP_CANCELLED, "the client went away"};

static void service(struct rp_connection *connection, bool readable);

static struct rp_connection *connection_of(struct rp_client *client)
{
    return RP_CONTAINER(client, struct rp_connection, peer.client);
}

static void job_accepted(struct rp_client *client, const struct rp_job *job)
{
    rp_reply_acceptance(&connection_of(client)->peer.outbox, job, connection_of(client)->peer.version);
}

static void job_result(struct rp_client *client, const struct rp_job *job, struct rp_job_chunk *chunk)
{
    rp_reply_result(&connection_of(client)->peer.outbox, job, chunk);
}

static void job_progressed(struct rp_client *client, const struct rp_job *job)
{
    rp_reply_progress(&connection_of(client)->peer.outbox, job);
}

static void job_ended(struct rp_client *client, const struct rp_job *job)
{
    rp_reply_job_status(&connection_of(client)->peer.outbox, job);
}

static void request_done(struct rp_client *client, uint64_t id, const struct rp_error *failure)
{
    rp_reply_status(&connection_of(client)->peer.outbox, id, failure);
}

static void wake(struct rp_client *client)
{
    service(connection_of(client), false);
}

static const struct rp_frontend frontend = {job_accepted, job_result, job_ended,
                                            request_done, wake,       .progressed = job_progressed};

static void begin_closing(struct rp_connection *connection, const struct rp_error *cause)
{
    if (connection->peer.closing)
        return;
    rp_log(cause->code == RP_CANCELLED || cause == rp_engine_refusal(connection->peer.client.engine)
               ? RP_DEBUG
               : RP_INFO,
           "closing a connection: %s", cause->message);
    connection->peer.closing = true;
    connection->close_reason = *cause;
    uv_poll_stop(&connection->poll);
    rp_client_fail_jobs(&connection->peer.client, cause);
}

static void timer_closed(uv_handle_t *handle)
{
    struct rp_connection *connection = RP_CONTAINER(handle, struct rp_connection, timeouts.timer);
    rp_list_remove(&connection->link);
    connection->set->load--;
    free(connection);
}

static void poll_closed(uv_handle_t *handle)
{
    struct rp_connection *connection = RP_CONTAINER(handle, struct rp_connection, poll);
    uv_close((uv_handle_t *)&connection->timeouts.timer, timer_closed);
}

static void send_close_reason(struct rp_connection *connection)
{
    if (connection->close_reason.code != RP_CANCELLED)
        rp_reply_status(&connection->peer.outbox, 0, &connection->close_reason);
    rp_outbox_flush(&connection->peer.outbox, &connection->peer.channel);
}

/* The socket closes only after the jobs have ended, so a client that sees it close knows that nothing will
 * write to its regions. */
static void finish_closing(struct rp_connection *connection)
{
    send_close_reason(connection);
    rp_outbox_clear(&connection->peer.outbox);
    rp_client_destroy(&connection->peer.client);
    rp_decoder_destroy(&connection->peer.decoder);
    connection->peer.client.engine->counters.clients--;
    uv_close((uv_handle_t *)&connection->poll, poll_closed);
    rp_channel_close(&connection->peer.channel);
}

static void end_reading(struct rp_connection *connection)
{
    connection->reading = RP_READ_ENDED;
    if (rp_decoder_between_frames(&connection->peer.decoder))
        rp_client_end_input(&connection->peer.client);
    else
        begin_closing(connection,
                      &(struct rp_error){RP_PROTOCOL, "the client stopped sending inside a frame"});
}

/* Reads once, straight to where the bytes belong. True if the socket may well have more. */
static bool receive(struct rp_connection *connection)
{
    if (rp_decoder_between_frames(&connection->peer.decoder))
        rp_channel_drop_descriptors(
            &connection->peer.channel); /* they came with frames that had no use for them */

    size_t room;
    struct rp_error error;
    void *space = rp_decoder_space(&connection->peer.decoder, &room);
    const ssize_t size = rp_channel_read(&connection->peer.channel, space, room, &error);
    if (size > 0) {
        rp_decoder_filled(&connection->peer.decoder, (size_t)size);
        connection->moved = true;
        if (connection->peer.client.intake.chunk)
            rp_chunk_note_moved(connection->peer.client.intake.chunk, (uint64_t)size);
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
    if (!rp_intake_open(&connection->peer.client)) {
        rp_decoder_discard(&connection->peer.decoder);
        connection->reading = RP_READ_FRAMES;
    } else if (connection->reading == RP_AWAIT_ROOM &&
               (part = rp_intake_part(&connection->peer.client, &bytes))) {
        rp_decoder_route(&connection->peer.decoder, part, bytes);
        connection->reading = RP_READ_PAYLOAD;
    }
}

static bool may_read(struct rp_connection *connection)
{
    follow_intake(connection);
    connection->congested =
        connection->peer.outbox.heap_bytes > CONGESTED_BYTES / (connection->congested ? 2 : 1);
    return !connection->peer.closing && !connection->congested &&
           (connection->reading == RP_READ_FRAMES || connection->reading == RP_READ_PAYLOAD);
}

/* Returns true when it has used every buffered byte, and false when something made it pause. */
static bool read_frames(struct rp_connection *connection, unsigned *reads_left)
{
    struct rp_error error;
    while (may_read(connection)) {
        switch (rp_decoder_next(&connection->peer.decoder, &error)) {
        case RP_DECODED_NOTHING:
            if (!*reads_left && !rp_channel_holds_bytes(&connection->peer.channel))
                return true;
            *reads_left = receive(connection) && *reads_left ? *reads_left - 1 : 0;
            break;
        case RP_DECODED_MESSAGE:
            if (!rp_take_request(&connection->peer, &error))
                begin_closing(connection, &error);
            connection->reading = RP_AWAIT_ROOM;
            break;
        case RP_DECODED_PAYLOAD:
            rp_intake_filled(&connection->peer.client);
            connection->reading = RP_AWAIT_ROOM;
            break;
        case RP_DECODED_ERROR:
            if (!connection->peer.authenticated && error.code == RP_LIMIT)
                rp_error_set(&error, RP_LIMIT, "a hello may have at most %" PRIu64 " bytes", HELLO_BYTES);
            begin_closing(connection, &error);
            break;
        }
    }
    return false;
}

/* If the only job has one complete chunk, the client has nothing more to send. Its acceptance then waits for
 * its status, so that the client wakes only once. */
static uint64_t withhold_until(const struct rp_connection *connection)
{
    const struct rp_client *client = &connection->peer.client;
    if (client->job_count != 1 || client->chunk_count != 1 || client->jobs_wanting_input ||
        !rp_outbox_has_only_acceptance(&connection->peer.outbox))
        return 0;
    const uint64_t until_ns =
        RP_CONTAINER(client->jobs.next, struct rp_job, link)->opened_ns + WITHHOLDING_NS;
    return rp_now_ns() < until_ns ? until_ns : 0;
}

static void write_frames(struct rp_connection *connection)
{
    if ((connection->withheld_until_ns = withhold_until(connection)))
        return;
    const ssize_t written = rp_outbox_flush(&connection->peer.outbox, &connection->peer.channel);
    if (written < 0)
        begin_closing(connection, &peer_gone);
    connection->moved |= written > 0;
}

static void polled(uv_poll_t *poll, int status, int events)
{
    struct rp_connection *connection = RP_CONTAINER(poll, struct rp_connection, poll);
    connection->set->had_event = true;
    if (status < 0 || (events & UV_PRIORITIZED))
        begin_closing(connection, &peer_gone);
    service(connection, (events & UV_READABLE) || connection->peer.channel.read_must_send);
}

static void on_timer(uv_timer_t *timer)
{
    struct rp_connection *connection = RP_CONTAINER(timer, struct rp_connection, timeouts.timer);
    const uint64_t now_ns = rp_now_ns();
    struct rp_error cause;
    if (rp_timeouts_check(&connection->timeouts, now_ns, &cause))
        rp_client_expire_jobs(&connection->peer.client, now_ns);
    else
        begin_closing(connection, &cause);
    service(connection, false);
}

static void arm_timer(struct rp_connection *connection, bool peer_owes)
{
    const uint64_t now_ns = rp_now_ns();
    rp_timeouts_note_progress(&connection->timeouts, peer_owes, connection->moved, now_ns);
    connection->moved = false;

    uint64_t due_ns =
        rp_min(rp_eviction_review(&connection->eviction, now_ns), connection->peer.client.next_deadline_ns);
    if (connection->withheld_until_ns)
        due_ns = rp_min(due_ns, connection->withheld_until_ns);
    rp_timeouts_arm(&connection->timeouts, due_ns, now_ns, on_timer);
}

static void watch(struct rp_connection *connection)
{
    const bool reading = may_read(connection);
    const bool writing = !rp_outbox_empty(&connection->peer.outbox) && !connection->withheld_until_ns;
    /* libuv reports a hang-up as whatever is watched. UV_DISCONNECT would report a half-close too, without
     * end, whereas no client sends urgent data: so UV_PRIORITIZED stands for a hang-up and nothing else. */
    const int events = (reading ? UV_READABLE : UV_PRIORITIZED) |
                       (writing || (reading && connection->peer.channel.read_must_send) ? UV_WRITABLE : 0);
    if (events != connection->watched)
        uv_poll_start(&connection->poll, connection->watched = events, polled);

    const bool input_due = rp_client_owes_input(&connection->peer.client) ||
                           !rp_decoder_between_frames(&connection->peer.decoder);
    arm_timer(connection, writing || (reading && input_due));
}

/* Reads, writes and closes as far as is now possible. Every event handler ends with it. */
static void service(struct rp_connection *connection, bool readable)
{
    unsigned reads_left = readable ? READS_IN_A_TURN : 0;
    while (!connection->peer.closing) {
        const bool drained = read_frames(connection, &reads_left);
        write_frames(connection);
        /* Writing frees slots and room in the outbox, which may be all that reading had paused for. */
        if (drained || !may_read(connection))
            break;
    }

    const bool idle = rp_client_idle(&connection->peer.client);
    const bool all_answered = idle && rp_outbox_empty(&connection->peer.outbox);
    if (all_answered)
        connection->peer.may_pause = false;
    if (connection->reading == RP_READ_ENDED && all_answered)
        begin_closing(connection, &peer_gone);
    const struct rp_error *refusal = rp_engine_refusal(connection->peer.client.engine);
    if (refusal && all_answered)
        begin_closing(connection, refusal);
    if (!connection->peer.closing) {
        watch(connection);
        return;
    }
    uv_timer_stop(&connection->timeouts.timer);
    if (rp_eviction_stop(&connection->eviction) && idle && !uv_is_closing((uv_handle_t *)&connection->poll))
        finish_closing(connection);
}

void rp_connections_drain(struct rp_connection_set *set)
{
    RP_LIST_EACH (link, &set->members)
        service(RP_CONTAINER(link, struct rp_connection, link), false);
}

void rp_connections_close(struct rp_connection_set *set, const struct rp_error *cause)
{
    RP_LIST_EACH (link, &set->members) {
        struct rp_connection *connection = RP_CONTAINER(link, struct rp_connection, link);
        begin_closing(connection, cause);
        service(connection, false);
    }
}

static void abort_connection(struct rp_connection *connection)
{
    if (uv_is_closing((uv_handle_t *)&connection->poll))
        return;
    /* A status promises that no device will write to the job's region. So a job with a region gets none, and
     * its client sees only the reason for closing. */
    RP_LIST_EACH (link, &connection->peer.client.jobs) {
        const struct rp_job *job = RP_CONTAINER(link, struct rp_job, link);
        if (!job->result.region && !job->ring.region)
            rp_reply_job_status(&connection->peer.outbox, job);
    }
    send_close_reason(connection);
    connection->peer.outbox.broken = true; /* so that nothing more is sent if a chunk does come back */
}

void rp_connections_abort(struct rp_connection_set *set)
{
    RP_LIST_EACH (link, &set->members)
        abort_connection(RP_CONTAINER(link, struct rp_connection, link));
}

static bool admit(struct rp_connection *connection, struct rp_error *error)
{
    struct rp_engine *engine = connection->peer.client.engine;
    struct rp_channel *channel = &connection->peer.channel;
    const bool has_room = ++engine->counters.clients <= engine->limits.connections;
    if (connection->peer.transport == RP_TLS &&
        !(channel->tls = rp_auth_start_tls(connection->peer.auth, channel->socket)))
        return rp_out_of_memory(error);
    if (!has_room)
        return rp_fail(error, RP_BUSY,
                       "the daemon has all the connections that it may; limits.connections is %" PRIu64,
                       engine->limits.connections);
    if (!rp_decoder_init(&connection->peer.decoder, &rowpipe__request__descriptor, engine->limits.message,
                         error))
        return false;
    connection->peer.decoder.max_message_bytes = HELLO_BYTES;
    return true;
}

bool rp_connection_open(struct rp_connection_set *set, int socket, enum rp_transport transport)
{
    uv_loop_t *loop = set->mailbox->async.loop;
    struct rp_connection *connection = calloc(1, sizeof *connection);
    if (!connection || uv_poll_init(loop, &connection->poll, socket) != 0) {
        free(connection);
        return false;
    }
    connection->set = set;
    connection->peer.auth = set->auth;
    connection->peer.transport = transport;
    connection->peer.channel.socket = socket;
    rp_client_init(&connection->peer.client, set->engine, set->mailbox, &frontend);
    rp_outbox_init(&connection->peer.outbox);
    rp_timeouts_init(&connection->timeouts, &connection->peer, loop);
    rp_eviction_init(&connection->eviction, &connection->peer);
    rp_list_append(&set->members, &connection->link);

    struct rp_error error;
    if (!admit(connection, &error))
        begin_closing(connection, &error);
    service(connection, true);
    return true;
}
