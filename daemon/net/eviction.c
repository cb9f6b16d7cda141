#include "daemon/net/eviction.h"

#include "daemon/base/log.h"
#include "daemon/engine/job/lifecycle.h"
#include "daemon/net/replies.h"

/* The chunk that has waited longest for the peer to send its rows or to read its result, or NULL. */
static const struct rp_job_chunk *oldest_stalled(const struct rp_zone_watch *watch)
{
    const struct rp_peer *peer = watch->peer;
    const struct rp_job_chunk *in = peer->client.intake.chunk,
                              *out = rp_outbox_oldest_slot(&peer->outbox, watch->stall.zone);
    if (!in || in->stage != RP_FILLING || in->slot.zone != watch->stall.zone)
        return out;
    return out && out->peer_since_ns < in->peer_since_ns ? out : in;
}

static void evict(struct rp_peer *peer, const struct rp_job_chunk *chunk)
{
    const uint64_t id = chunk->job_id;
    struct rp_job *job = rp_job_find(&peer->client, id);
    rp_log(RP_INFO, "evicting a job: %s", rp_evicted.message);
    peer->client.engine->counters.evictions++;

    /* A job that has ended may have its status waiting behind the results that it is about to lose. */
    rp_outbox_retract(&peer->outbox, id);
    if (job)
        rp_job_fail(job, &rp_evicted);
    else
        rp_reply_status(&peer->outbox, id, &rp_evicted);
}

static void eviction_requested(struct rp_message *message)
{
    struct rp_zone_watch *watch = RP_CONTAINER(message, struct rp_zone_watch, stall.message);
    struct rp_peer *peer = watch->peer;
    const struct rp_job_chunk *chunk = oldest_stalled(watch);
    if (chunk && chunk->peer_since_ns == watch->stall.since_ns && !peer->closing)
        evict(peer, chunk);
    watch->reported = false;
    rp_pool_eviction_done(&peer->client.engine->pool, &watch->stall);
    peer->client.frontend->wake(&peer->client);
}

static void init_watch(struct rp_zone_watch *watch, struct rp_peer *peer, struct rp_zone *zone)
{
    *watch = (struct rp_zone_watch){
        .peer = peer,
        .stall = {.message = {.mailbox = peer->client.mailbox, .deliver = eviction_requested}, .zone = zone},
    };
}

static void withdraw(struct rp_zone_watch *watch)
{
    if (watch->reported && rp_pool_withdraw_stall(&watch->peer->client.engine->pool, &watch->stall))
        watch->reported = false;
}

/* Tells the pool of a slot that is overdue. Returns when one next will be. */
static uint64_t review_watch(struct rp_zone_watch *watch, uint64_t now)
{
    const struct rp_job_chunk *chunk = oldest_stalled(watch);
    if (!chunk || chunk->peer_since_ns != watch->stall.since_ns)
        withdraw(watch);
    if (!chunk || watch->reported)
        return UINT64_MAX;
    if (now < chunk->peer_since_ns + RP_STALL_GRACE_NS)
        return chunk->peer_since_ns + RP_STALL_GRACE_NS;
    watch->reported = true;
    watch->stall.since_ns = chunk->peer_since_ns;
    rp_pool_report_stall(&watch->peer->client.engine->pool, &watch->stall);
    return UINT64_MAX;
}

void rp_eviction_init(struct rp_eviction *eviction, struct rp_peer *peer)
{
    struct rp_pool *pool = &peer->client.engine->pool;
    struct rp_zone *zones[RP_COUNT(eviction->zones)] = {&pool->general, &pool->reserve, &pool->overflow};
    for (size_t i = 0; i < RP_COUNT(zones); i++)
        init_watch(&eviction->zones[i], peer, zones[i]);
}

uint64_t rp_eviction_review(struct rp_eviction *eviction, uint64_t now_ns)
{
    uint64_t due_ns = UINT64_MAX;
    for (size_t i = 0; i < RP_COUNT(eviction->zones); i++)
        due_ns = rp_min(due_ns, review_watch(&eviction->zones[i], now_ns));
    return due_ns;
}

bool rp_eviction_stop(struct rp_eviction *eviction)
{
    bool stopped = true;
    for (size_t i = 0; i < RP_COUNT(eviction->zones); i++) {
        withdraw(&eviction->zones[i]);
        stopped &= !eviction->zones[i].reported;
    }
    return stopped;
}
