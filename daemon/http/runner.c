#include "daemon/http/runner.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"
#include "daemon/engine/job/intake.h"
#include "daemon/engine/job/lifecycle.h"
#include "daemon/engine/job/teardown.h"
#include "daemon/http/feed.h"

/* How often it checks for events that send no message: a hang-up, a stalled slot, or the daemon's shutdown.
 */
#define REVIEW_MS 25

/* The HTTP thread copies most of a body itself, while it is in that core's cache. Only this much goes to the
 * I/O thread each time a slot fills, which is enough for many small slots at once. */
#define PIECE_BYTES (32 * RP_KIB)

static const struct rp_error hung_up = {RP_CANCELLED, "the client closed its side of the connection"};

struct rp_runner {
    struct rp_http *http;
    int socket;
    const struct rp_query *query;
    struct rp_result *result;

    /* The I/O thread's own. */
    struct rp_client client;
    struct rp_job *job; /* NULL unless it is open */
    struct rp_feed feed;
    struct rp_link spooled; /* chunks whose results have been spooled */
    struct rp_error outcome;
    uv_timer_t review;
    struct rp_stalled_slot stall;
    bool stall_reported, misordered, feeding, closing;

    /* From the HTTP thread. A call may return on a failure before its message has come, so `close` has its
     * own. */
    struct rp_message call, close;
    const uint8_t *piece;
    size_t piece_bytes;

    /* To the HTTP thread. Once it is over, the outcome and the result no longer change. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool answered, over, closed;
    /* The rest of the slot at the intake but for its last byte, and how much the HTTP thread has filled of
     * it. */
    uint8_t *room;
    size_t room_bytes, room_filled;
    uint64_t unnoted_bytes; /* that it has put in slots since the last review */
};

/* On the I/O thread. */

static struct rp_runner *runner_of(struct rp_client *client)
{
    return RP_CONTAINER(client, struct rp_runner, client);
}

static bool failed(const struct rp_runner *runner)
{
    return runner->outcome.code != RP_OK;
}

static void notify(struct rp_runner *runner, bool *flag)
{
    pthread_mutex_lock(&runner->lock);
    *flag = true;
    pthread_cond_signal(&runner->changed);
    pthread_mutex_unlock(&runner->lock);
}

static void offer_room(struct rp_runner *runner, uint8_t *room, size_t bytes)
{
    pthread_mutex_lock(&runner->lock);
    runner->room = room;
    runner->room_bytes = bytes;
    runner->room_filled = 0;
    pthread_mutex_unlock(&runner->lock);
}

static void intake_closed(struct rp_client *client)
{
    offer_room(runner_of(client), NULL, 0);
}

static void job_accepted(struct rp_client *client, const struct rp_job *job)
{
    struct rp_runner *runner = runner_of(client);
    struct rp_feed *feed = &runner->feed;
    runner->job = rp_job_find(client, job->id);
    runner->misordered =
        feed->fortran && job->row_order_matters && rp_item_orders_differ(&job->shape, job->axes);
    if (!runner->misordered && rp_feed_begin(feed, job, &runner->outcome))
        rp_result_begin(runner->result, job, feed->fortran, runner->http->config->http_result,
                        &runner->outcome);
}

static void job_result(struct rp_client *client, const struct rp_job *job, struct rp_job_chunk *chunk)
{
    struct rp_runner *runner = runner_of(client);
    if (chunk->result_bytes)
        rp_list_append(&runner->spooled, &chunk->link);
}

static void copy_result(struct rp_client *client, const struct rp_job_chunk *chunk)
{
    rp_result_add(runner_of(client)->result, chunk->job, chunk);
}

static void job_ended(struct rp_client *client, const struct rp_job *job)
{
    struct rp_runner *runner = runner_of(client);
    runner->job = NULL;
    if (runner->misordered || failed(runner))
        return;
    runner->outcome = job->error;
    runner->result->timings = job->timings;
    if (job->gathering.notes)
        rp_notes_merge(&runner->result->notes, job->gathering.notes);
}

static void fail(struct rp_runner *runner, const struct rp_error *cause)
{
    if (!runner->job)
        return;
    if (!failed(runner))
        runner->outcome = *cause;
    rp_job_fail(runner->job, cause);
}

/* The chunk whose slot waits for the client's bytes, or NULL. */
static const struct rp_job_chunk *filling(const struct rp_runner *runner)
{
    const struct rp_job_chunk *chunk = runner->client.intake.chunk;
    return chunk && chunk->stage == RP_FILLING && !runner->feed.is_gathering ? chunk : NULL;
}

static bool still_stalled(const struct rp_runner *runner)
{
    return filling(runner) && filling(runner)->peer_since_ns == runner->stall.since_ns;
}

static void review_closed(uv_handle_t *handle)
{
    struct rp_runner *runner = RP_CONTAINER(handle, struct rp_runner, review);
    runner->client.engine->counters.clients--;
    rp_client_destroy(&runner->client);
    notify(runner, &runner->closed);
}

/* Does all that can be done now. Every event handler ends with it. */
static void service(struct rp_client *client)
{
    struct rp_runner *runner = runner_of(client);
    while (!rp_list_empty(&runner->spooled))
        rp_chunk_free(RP_CONTAINER(rp_list_pop(&runner->spooled), struct rp_job_chunk, link));
    while (runner->feeding && runner->job && rp_feed_advance(&runner->feed, runner->job))
        continue;
    if (runner->stall_reported && !still_stalled(runner))
        runner->stall_reported = !rp_pool_withdraw_stall(&client->engine->pool, &runner->stall);

    /* A failure is reported at once, since a device that has hung will never let the job end. */
    if (runner->job && runner->job->error.code != RP_OK && !failed(runner))
        runner->outcome = runner->job->error;
    if (!runner->job || failed(runner)) {
        notify(runner, &runner->over);
    } else if (runner->feed.piece && !runner->feed.piece_bytes) {
        runner->feed.piece = NULL;
        uint64_t bytes;
        uint8_t *part = filling(runner) ? rp_intake_part(client, &bytes) : NULL;
        if (part)
            offer_room(runner, part + runner->feed.filled, bytes - runner->feed.filled - 1);
        notify(runner, &runner->answered);
    }
    if (runner->closing && !runner->job && !runner->stall_reported &&
        !uv_is_closing((uv_handle_t *)&runner->review))
        uv_close((uv_handle_t *)&runner->review, review_closed);
}

static const struct rp_frontend frontend = {
    .accepted = job_accepted,
    .result = job_result,
    .ended = job_ended,
    .wake = service,
    .intake_closed = intake_closed,
    .copy_result = copy_result,
};

static void eviction_requested(struct rp_message *message)
{
    struct rp_runner *runner = RP_CONTAINER(message, struct rp_runner, stall.message);
    struct rp_engine *engine = runner->client.engine;
    if (still_stalled(runner)) {
        rp_log(RP_INFO, "evicting a job: %s", rp_evicted.message);
        engine->counters.evictions++;
        fail(runner, &rp_evicted);
    }
    runner->stall_reported = false;
    rp_pool_eviction_done(&engine->pool, &runner->stall);
    service(&runner->client);
}

static void report_stalled_slot(struct rp_runner *runner)
{
    struct rp_pool *pool = &runner->client.engine->pool;
    const struct rp_job_chunk *chunk = filling(runner);
    if (!chunk || runner->stall_reported || rp_now_ns() < chunk->peer_since_ns + RP_STALL_GRACE_NS)
        return;
    runner->stall = (struct rp_stalled_slot){
        .since_ns = chunk->peer_since_ns,
        .message = {.mailbox = runner->client.mailbox, .deliver = eviction_requested},
        .zone = chunk->slot.zone,
    };
    runner->stall_reported = true;
    rp_pool_report_stall(pool, &runner->stall);
}

static void note_moved(struct rp_runner *runner)
{
    pthread_mutex_lock(&runner->lock);
    const uint64_t bytes = runner->unnoted_bytes;
    runner->unnoted_bytes = 0;
    pthread_mutex_unlock(&runner->lock);
    if (filling(runner))
        rp_chunk_note_moved(runner->client.intake.chunk, bytes);
}

static void review(uv_timer_t *timer)
{
    struct rp_runner *runner = RP_CONTAINER(timer, struct rp_runner, review);
    if (runner->http->failing_jobs)
        fail(runner, rp_engine_refusal(runner->client.engine));
    else if (poll(&(struct pollfd){.fd = runner->socket, .events = POLLRDHUP}, 1, 0) > 0)
        fail(runner, &hung_up);
    note_moved(runner);
    report_stalled_slot(runner);
    service(&runner->client);
}

static bool admit(const struct rp_runner *runner, struct rp_error *error)
{
    struct rp_engine *engine = runner->client.engine;
    const struct rp_form_parts *parts = runner->feed.parts;
    if (++engine->counters.clients > engine->limits.connections)
        return rp_fail(error, RP_BUSY,
                       "the daemon has all the connections that it may; limits.connections is %" PRIu64,
                       engine->limits.connections);
    if (runner->http->failing_jobs)
        return rp_fail(error, RP_UNAVAILABLE, "%s", rp_engine_refusal(engine)->message);
    uint64_t rank = parts->input.header.shape.rank;
    for (size_t i = 0; i < parts->operand_count; i++)
        rank = rp_max(rank, parts->operands[i].header.shape.rank);
    return rank <= engine->limits.dimensions ||
           rp_fail(error, RP_LIMIT, "an array has %" PRIu64 " dimensions; limits.dimensions is %" PRIu64,
                   rank, engine->limits.dimensions);
}

static void open_job(struct rp_runner *runner, bool fortran)
{
    const struct rp_form_parts *parts = runner->feed.parts;
    struct rp_operand_request operands[RP_MAX_OPERANDS];
    for (size_t i = 0; i < parts->operand_count; i++) {
        const struct rp_part *part = &parts->operands[i];
        operands[i] = (struct rp_operand_request){{part->name, part->header.type, part->header.shape},
                                                  part->header.fortran};
    }
    const struct rp_job_request request = {
        .chain = runner->query->chain,
        .type = parts->input.header.type,
        .shape = parts->input.header.shape,
        .axis = runner->query->axis,
        .fortran = fortran,
        .precision = runner->query->precision,
        .operands = operands,
        .operand_count = parts->operand_count,
        .in_flight = true,
    };
    struct rp_error refusal;
    runner->feed.fortran = fortran;
    if (rp_job_open(&runner->client, &request, &refusal) != RP_JOB_OPENED)
        runner->outcome = refusal;
}

static void opened(struct rp_message *message)
{
    struct rp_runner *runner = RP_CONTAINER(message, struct rp_runner, call);
    rp_client_init(&runner->client, runner->http->engine, message->mailbox, &frontend);
    uv_timer_init(message->mailbox->async.loop, &runner->review);
    uv_timer_start(&runner->review, review, REVIEW_MS, REVIEW_MS);
    if (admit(runner, &runner->outcome))
        open_job(runner, runner->feed.parts->input.header.fortran);
    /* Only the plan tells that the rows must come in C order, and the engine has ended the job for it. */
    if (runner->misordered)
        open_job(runner, false);
    if (failed(runner))
        fail(runner, &runner->outcome);
    service(&runner->client);
    notify(runner, &runner->answered);
}

static void fed(struct rp_message *message)
{
    struct rp_runner *runner = RP_CONTAINER(message, struct rp_runner, call);
    runner->feeding = true;
    runner->feed.filled += runner->room_filled;
    offer_room(runner, NULL, 0);
    runner->feed.piece = runner->piece;
    runner->feed.piece_bytes = runner->piece_bytes;
    service(&runner->client);
}

static void told_to_close(struct rp_message *message)
{
    struct rp_runner *runner = RP_CONTAINER(message, struct rp_runner, close);
    runner->closing = true;
    fail(runner, &hung_up);
    service(&runner->client);
}

/* On the HTTP thread. */

struct rp_runner *rp_runner_make(struct rp_http *http, int socket, const struct rp_query *query,
                                 const struct rp_form_parts *parts, struct rp_result *result)
{
    struct rp_runner *runner = malloc(sizeof *runner);
    if (!runner)
        return NULL;
    struct rp_mailbox *mailbox = &http->threads->each[http->turn++ % http->threads->count].mailbox;
    *runner = (struct rp_runner){
        .http = http,
        .socket = socket,
        .query = query,
        .result = result,
        .feed.parts = parts,
        .outcome.code = RP_OK,
        .call.mailbox = mailbox,
        .close = {.mailbox = mailbox, .deliver = told_to_close},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    rp_list_init(&runner->spooled);
    return runner;
}

/* Unless the job is over already, posts the message and waits until it is answered or the job is over. */
static bool call(struct rp_runner *runner, void (*deliver)(struct rp_message *message), const uint8_t *data,
                 size_t size, struct rp_error *error)
{
    pthread_mutex_lock(&runner->lock);
    if (!runner->over) {
        runner->answered = false;
        runner->piece = data;
        runner->piece_bytes = size;
        runner->call.deliver = deliver;
        rp_post(&runner->call);
    }
    while (!runner->answered && !runner->over)
        pthread_cond_wait(&runner->changed, &runner->lock);
    const bool good = !runner->over || !failed(runner);
    pthread_mutex_unlock(&runner->lock);
    if (!good)
        *error = runner->outcome;
    return good;
}

bool rp_runner_open(struct rp_runner *runner, bool *streams, struct rp_error *error)
{
    if (!call(runner, opened, NULL, 0, error))
        return false;
    *streams = runner->feed.streams;
    return true;
}

static size_t fill_room(struct rp_runner *runner, const uint8_t *data, size_t size)
{
    pthread_mutex_lock(&runner->lock);
    size = rp_min(size, runner->room_bytes - runner->room_filled);
    if (size)
        memcpy(runner->room + runner->room_filled, data, size);
    runner->room_filled += size;
    runner->unnoted_bytes += size;
    pthread_mutex_unlock(&runner->lock);
    return size;
}

bool rp_runner_feed(struct rp_runner *runner, const uint8_t *data, size_t size, struct rp_error *error)
{
    for (size_t done = 0, piece; (done += fill_room(runner, data + done, size - done)) < size;
         done += piece) {
        piece = rp_min(size - done, PIECE_BYTES);
        if (!call(runner, fed, data + done, piece, error))
            return false;
    }
    return true;
}

bool rp_runner_finish(struct rp_runner *runner, struct rp_error *error)
{
    return call(runner, fed, NULL, 0, error); /* with no piece to give back, it is never answered */
}

void rp_runner_close(struct rp_runner *runner)
{
    rp_post(&runner->close);
    pthread_mutex_lock(&runner->lock);
    while (!runner->closed)
        pthread_cond_wait(&runner->changed, &runner->lock);
    pthread_mutex_unlock(&runner->lock);
    rp_feed_destroy(&runner->feed);
    free(runner);
}
