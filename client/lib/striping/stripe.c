#include "client/lib/striping/stripe.h"

#include <string.h>

#include "client/lib/job/deadline.h"
#include "client/lib/job/lifecycle.h"

/* A daemon counts as hung once a part has taken this long, and this many times the job's slowest. */
#define SHORTEST_TIMEOUT_NS (1000 * RP_NS_PER_MS)
#define TIMEOUT_IN_PARTS 8
#define HEALTH_CHECK_NS (SHORTEST_TIMEOUT_NS / 4)

static bool is_fallback(const struct rp_stripe *stripe)
{
    return stripe == &stripe->pool->fallback;
}

static bool has_several_daemons(const struct rp_stripe_pool *pool)
{
    return pool->fallback.session->channel.endpoints.count > 1;
}

uint64_t rp_stripe_due_ns(const struct rp_stripe *stripe)
{
    if (stripe->backoff_until_ns)
        return stripe->backoff_until_ns;
    return stripe->part_count && has_several_daemons(stripe->pool) ? rp_now_ns() + HEALTH_CHECK_NS
                                                                   : UINT64_MAX;
}

/* From here to rp_stripe_serve, the pool's lock is held. */

/* ---- Being down ---- */

static void set_down(struct rp_stripe *stripe, bool is_down)
{
    struct rp_stripe_pool *pool = stripe->pool;
    if (stripe->is_down == is_down)
        return;
    stripe->is_down = is_down;
    pool->down_count += is_down ? 1 : -1;
    if (pool->down_count == pool->worker_count)
        rp_stripe_wake(&pool->fallback);
}

static void back_off(struct rp_stripe *stripe)
{
    if (stripe->backoff_until_ns)
        return;
    stripe->backoff_until_ns =
        rp_now_ns() + rp_retry_pause_ms(rp_min(stripe->backoffs++, RP_RETRIES - 1)) * RP_NS_PER_MS;
    set_down(stripe, true);
}

/* With fewer stripes than daemons, one whose daemon fails tries those that no other has. */
static void check_health(struct rp_stripe *stripe)
{
    struct rp_client_channel *channel = &stripe->session->channel;
    const struct rp_client_endpoints *endpoints = &stripe->pool->fallback.session->channel.endpoints;
    if (stripe->has_dialled && channel->state == RP_LOST) {
        back_off(stripe);
        if (stripe->pool->worker_count < endpoints->count)
            channel->socket.endpoint =
                rp_endpoint_after(endpoints, channel->socket.endpoint, stripe->pool->worker_count);
    }
    stripe->has_dialled &= rp_channel_is_connecting(channel);
    if (stripe->backoff_until_ns && rp_now_ns() >= stripe->backoff_until_ns)
        stripe->backoff_until_ns = 0;
    if (!stripe->backoff_until_ns && channel->state == RP_READY)
        set_down(stripe, false);
}

/* ---- A daemon that hangs ---- */

/* A range gets twice as long at each try, and its last as long as it needs, so slow work ends too. */
static bool is_overdue(const struct rp_stripe *stripe, uint64_t now_ns)
{
    for (const struct rp_stripe_part *part = stripe->parts; part < stripe->parts + stripe->part_count;
         part++) {
        const uint64_t timeout_ns =
            rp_max(SHORTEST_TIMEOUT_NS, TIMEOUT_IN_PARTS * part->striped->slowest_part_ns);
        if (part->job->spent || part->range->failures >= RP_RETRIES ||
            now_ns < stripe->waiting_since_ns + (timeout_ns << part->range->failures))
            return false;
    }
    return stripe->part_count > 0;
}

static bool share_a_daemon(const struct rp_stripe *a, const struct rp_stripe *b)
{
    return a->session->channel.socket.endpoint == b->session->channel.socket.endpoint;
}

static bool another_daemon_is_healthy(const struct rp_stripe *stripe, uint64_t now_ns)
{
    const struct rp_stripe_pool *pool = stripe->pool;
    for (const struct rp_stripe *other = pool->workers; other < pool->workers + pool->worker_count; other++)
        if (!share_a_daemon(stripe, other) && !other->is_down &&
            (!other->part_count || now_ns < other->waiting_since_ns + HEALTH_CHECK_NS))
            return true;
    return false;
}

/* Hanging up fails its parts with a retryable error. The daemon's other stripes must connect again too, or
 * the ranges might go straight to them. */
static bool leave_if_hung(struct rp_stripe *stripe)
{
    struct rp_stripe_pool *pool = stripe->pool;
    const uint64_t now_ns = rp_now_ns();
    if (!is_overdue(stripe, now_ns) || !another_daemon_is_healthy(stripe, now_ns))
        return false;
    for (struct rp_stripe *other = pool->workers; other < pool->workers + pool->worker_count; other++)
        other->must_hang_up |= share_a_daemon(stripe, other);
    rp_channel_hang_up(&stripe->session->channel);
    return true;
}

/* ---- Parts that have ended ---- */

static void take_success(struct rp_stripe *stripe, const struct rp_stripe_part *part)
{
    struct rp_striped_job *striped = part->striped;
    const rowpipe_result *result = &part->job->result->exported;
    rp_striped_job_add_timings(striped, &result->timings);
    striped->slowest_part_ns = rp_max(striped->slowest_part_ns, striped->ended_ns - stripe->waiting_since_ns);
    stripe->waiting_since_ns = striped->ended_ns;
    stripe->backoffs = 0;
    struct rp_error error;
    if (!rp_name_device(&striped->devices, result->device, &error))
        rp_stripe_pool_stop_job(stripe->pool, striped, &error);
    striped->done++;
    part->range->is_done = true;
}

/* When a daemon dies, a range may fail once on each of its stripes before they have all noticed. */
static void take_failure(struct rp_stripe *stripe, const struct rp_stripe_part *part)
{
    struct rp_stripe_pool *pool = stripe->pool;
    struct rp_striped_job *striped = part->striped;
    const struct rp_exchange *exchange = &part->job->exchange;
    struct rp_error error = exchange->error;
    if (rp_code_is_retryable(error.code) && exchange->worth_retrying && !is_fallback(stripe) &&
        !part->job->spent && part->range->failures++ < pool->worker_count + RP_RETRIES) {
        back_off(stripe);
        striped->retries++;
        rp_list_append(striped->waiting.next, &part->range->link);
        rp_stripe_pool_enqueue(pool, striped);
        return;
    }
    const char *address = stripe->session->channel.socket.endpoint->address.text;
    if (has_several_daemons(pool) && !is_fallback(stripe) && !strstr(error.message, address))
        rp_error_prefix(&error, "%s: ", address);
    rp_stripe_pool_stop_job(pool, striped, &error);
}

/* Once the lock is released, the striped job may be gone. */
static void report(struct rp_stripe *stripe, const struct rp_stripe_part *part)
{
    struct rp_striped_job *striped = part->striped;
    striped->spent |= part->job->spent;
    if (part->job->exchange.error.code == RP_OK)
        take_success(stripe, part);
    else
        take_failure(stripe, part);
    rp_job_destroy(part->job);
    striped->running--;
    if (striped->is_ordered || striped->is_stopped || striped->done == striped->range_count)
        rp_stripe_wake(&stripe->pool->fallback);
}

/* True if it has cancelled one. */
static bool review_parts(struct rp_stripe *stripe)
{
    bool has_cancelled = false;
    size_t kept = 0;
    for (const struct rp_stripe_part *part = stripe->parts; part < stripe->parts + stripe->part_count;
         part++) {
        if (part->striped->is_stopped && !part->job->cancelled) {
            rp_job_cancel(part->job);
            has_cancelled = true;
        }
        if (part->job->exchange.phase == RP_IDLE)
            report(stripe, part);
        else
            stripe->parts[kept++] = *part;
    }
    stripe->part_count = kept;
    return has_cancelled;
}

/* ---- New parts ---- */

static bool has_room(const struct rp_stripe *stripe)
{
    if (stripe->part_count == RP_STRIPE_PARTS || stripe->backoff_until_ns)
        return false;
    if (is_fallback(stripe) && stripe->pool->down_count < stripe->pool->worker_count)
        return false;
    const rowpipe_job *last = stripe->part_count ? stripe->parts[stripe->part_count - 1].job : NULL;
    return !last ||
           (last->attempt.rows_sent == last->end_row && rp_outbox_is_empty(&stripe->session->channel.outbox));
}

/* Jobs take turns by range. */
static void start_part(struct rp_stripe *stripe)
{
    struct rp_striped_job *striped =
        RP_CONTAINER(rp_list_pop(&stripe->pool->queue), struct rp_striped_job, turn);
    struct rp_range *range = RP_CONTAINER(rp_list_pop(&striped->waiting), struct rp_range, link);
    rp_stripe_pool_enqueue(stripe->pool, striped);

    struct rp_error error;
    rowpipe_job *job = rp_range_create_part(range, striped->job, stripe->session, &error);
    if (!job) {
        rp_stripe_pool_stop_job(stripe->pool, striped, &error);
        return;
    }
    job->exchange.retries = is_fallback(stripe) ? 0 : RP_RETRIES;
    job->waits_for_acceptance = stripe->session->channel.chunk_bytes < striped->chunk_bytes;
    rp_deadline_start(job);
    rp_exchange_start(&job->exchange);
    if (!stripe->part_count)
        stripe->waiting_since_ns = rp_now_ns();
    stripe->parts[stripe->part_count++] = (struct rp_stripe_part){job, striped, range};
    striped->running++;
}

/* A worker takes no range until it is connected, so a daemon that is silent or full holds up nothing. */
static bool take_work(struct rp_stripe *stripe)
{
    struct rp_client_channel *channel = &stripe->session->channel;
    const bool is_free = has_room(stripe);
    stripe->wants_work = is_free && rp_list_empty(&stripe->pool->queue);
    if (!is_free || stripe->wants_work || (!is_fallback(stripe) && rp_channel_is_connecting(channel)))
        return false;
    if (is_fallback(stripe) || channel->state == RP_READY) {
        start_part(stripe);
    } else {
        stripe->has_dialled = true;
        rp_channel_begin_dialling(channel);
    }
    return true;
}

bool rp_stripe_serve(struct rp_stripe *stripe)
{
    pthread_mutex_lock(&stripe->pool->lock);
    bool has_changed = review_parts(stripe);
    if (!is_fallback(stripe)) {
        has_changed |= leave_if_hung(stripe);
        check_health(stripe);
    }
    if (stripe->must_hang_up && !stripe->part_count) {
        stripe->must_hang_up = stripe->has_dialled = false;
        rp_channel_hang_up(&stripe->session->channel);
    }
    has_changed |= take_work(stripe);
    pthread_mutex_unlock(&stripe->pool->lock);
    return has_changed;
}
