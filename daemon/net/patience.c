#include "daemon/net/patience.h"

#include "daemon/log.h"
#include "daemon/net/connection.h"
#include "daemon/net/replies.h"

#define NEVER UINT64_MAX

const struct rp_error rp_evicted = {
    RP_BUSY,
    "the job kept its room in the pool waiting on the client for over a second, while others needed it"};

/* The chunk that has waited longest for the peer to send its rows or to read its result, or NULL. */
static const struct rp_job_chunk *longest_held(const struct rp_holding *holding)
{
    const struct rp_connection *connection = holding->connection;
    const struct rp_job_chunk *in = connection->client.intake.chunk,
                              *out = rp_outbox_oldest_slot(&connection->outbox, holding->hold.zone);
    if (!in || in->stage != RP_FILLING || !rp_zone_has(holding->hold.zone, &in->slot))
        return out;
    return out && out->with_front_ns < in->with_front_ns ? out : in;
}

static void evict(struct rp_connection *connection, const struct rp_job_chunk *chunk)
{
    const uint64_t id = chunk->job_id;
    struct rp_job *job = rp_job_find(&connection->client, id);
    rp_log(RP_INFO, "evicting a job: %s", rp_evicted.message);
    connection->client.engine->counters.evictions++;

    /* A job that has ended may have its status waiting behind the results that it is about to lose. */
    rp_outbox_retract(&connection->outbox, id);
    if (job)
        rp_job_fail(job, &rp_evicted);
    else
        rp_reply_status(&connection->outbox, id, &rp_evicted);
}

static void room_wanted(struct rp_letter *letter)
{
    struct rp_holding *holding = RP_CONTAINER(letter, struct rp_holding, hold.letter);
    struct rp_connection *connection = holding->connection;
    const struct rp_job_chunk *chunk = longest_held(holding);
    if (chunk && chunk->with_front_ns == holding->hold.since_ns && !connection->closing)
        evict(connection, chunk);
    holding->offered = false;
    rp_pool_hold_answered(&connection->client.engine->pool, &holding->hold);
    rp_connection_service(connection);
}

static void init_holding(struct rp_holding *holding, struct rp_connection *connection, struct rp_zone *zone)
{
    *holding = (struct rp_holding){
        .connection = connection,
        .hold = {.letter = {.mailbox = connection->client.mailbox, .deliver = room_wanted}, .zone = zone},
    };
}

static void let_go(struct rp_holding *holding)
{
    if (holding->offered && rp_pool_withdraw_hold(&holding->connection->client.engine->pool, &holding->hold))
        holding->offered = false;
}

/* Tells the pool of a slot that is overdue. Returns when one next will be. */
static uint64_t review_holding(struct rp_holding *holding, uint64_t now)
{
    const struct rp_job_chunk *chunk = longest_held(holding);
    if (!chunk || chunk->with_front_ns != holding->hold.since_ns)
        let_go(holding);
    if (!chunk || holding->offered)
        return NEVER;
    if (now < chunk->with_front_ns + RP_GRACE_NS)
        return chunk->with_front_ns + RP_GRACE_NS;
    holding->offered = true;
    holding->hold.since_ns = chunk->with_front_ns;
    rp_pool_offer_hold(&holding->connection->client.engine->pool, &holding->hold);
    return NEVER;
}

static uint64_t hello_due(const struct rp_connection *connection)
{
    return connection->greeted
               ? NEVER
               : connection->patience.opened_ns + connection->client.engine->limits.hello_ms * RP_NS_PER_MS;
}

static uint64_t progress_due(const struct rp_connection *connection)
{
    const uint64_t since = connection->patience.stalled_ns;
    return since ? since + connection->client.engine->limits.stall_ms * RP_NS_PER_MS : NEVER;
}

static uint64_t acceptance_due(const struct rp_connection *connection)
{
    return connection->withheld_until_ns ? connection->withheld_until_ns : NEVER;
}

static void time_up(uv_timer_t *timer)
{
    struct rp_connection *connection = RP_CONTAINER(timer, struct rp_connection, patience.timer);
    const struct rp_limits *limits = &connection->client.engine->limits;
    const uint64_t now = rp_now_ns();
    connection->patience.armed_for_ns = 0;

    struct rp_error cause;
    if (now >= hello_due(connection)) {
        rp_error_set(&cause, RP_UNAVAILABLE, "no hello came in time; limits.hello is %g s",
                     (double)limits->hello_ms / 1e3);
        rp_connection_close(connection, &cause);
    } else if (now >= progress_due(connection)) {
        rp_error_set(&cause, RP_UNAVAILABLE,
                     "the client neither sent nor read what was due; limits.stall is %g s",
                     (double)limits->stall_ms / 1e3);
        rp_connection_close(connection, &cause);
    } else {
        rp_client_expire_jobs(&connection->client, now);
        rp_connection_service(connection);
    }
}

void rp_patience_init(struct rp_connection *connection, uv_loop_t *loop)
{
    struct rp_patience *patience = &connection->patience;
    patience->opened_ns = rp_now_ns();
    init_holding(&patience->general, connection, &connection->client.engine->pool.general);
    init_holding(&patience->reserve, connection, &connection->client.engine->pool.reserve);
    uv_timer_init(loop, &patience->timer);
}

void rp_patience_review(struct rp_connection *connection, bool peer_owes, bool moved)
{
    struct rp_patience *patience = &connection->patience;
    const uint64_t now = rp_now_ns();
    if (!peer_owes || moved || !patience->stalled_ns)
        patience->stalled_ns = peer_owes ? now : 0;

    const uint64_t slot_due =
        rp_min(review_holding(&patience->general, now), review_holding(&patience->reserve, now));

    /* A timer that is set too early does no harm, so a busy connection seldom has to touch it. */
    const uint64_t peer_due = rp_min(rp_min(hello_due(connection), progress_due(connection)), slot_due);
    const uint64_t due =
        rp_min(peer_due, rp_min(connection->client.next_deadline_ns, acceptance_due(connection)));
    if (due == NEVER || (patience->armed_for_ns && patience->armed_for_ns <= due))
        return;
    patience->armed_for_ns = due;
    uv_timer_start(&patience->timer, time_up, (due > now ? due - now : 0) / RP_NS_PER_MS + 1, 0);
}

bool rp_patience_end(struct rp_connection *connection)
{
    struct rp_patience *patience = &connection->patience;
    uv_timer_stop(&patience->timer);
    let_go(&patience->general);
    let_go(&patience->reserve);
    return !patience->general.offered && !patience->reserve.offered;
}
