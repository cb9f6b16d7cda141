#include "client/lib/stripe.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "client/lib/crew.h"
#include "client/lib/deadline.h"

/* A daemon counts as hung once a part has taken this long, and this many times the job's slowest. */
#define LEAST_PATIENCE_NS (1000 * RP_NS_PER_MS)
#define PATIENCE_IN_PARTS 8
#define REVIEW_NS (LEAST_PATIENCE_NS / 4)

void rp_stripe_wake(const struct rp_stripe *stripe)
{
    eventfd_write(stripe->bell, 1);
}

static bool stands_in(const struct rp_stripe *stripe)
{
    return stripe == &stripe->crew->stand_in;
}

static bool has_several_daemons(const struct rp_crew *crew)
{
    return crew->stand_in.connection->endpoints.count > 1;
}

uint64_t rp_stripe_due_ns(const struct rp_stripe *stripe)
{
    if (stripe->rest_ns)
        return stripe->rest_ns;
    return stripe->part_count && has_several_daemons(stripe->crew) ? rp_now_ns() + REVIEW_NS : UINT64_MAX;
}

/* From here to rp_stripe_serve, the crew's lock is held. */

/* ---- Being down ---- */

static void set_down(struct rp_stripe *stripe, bool is_down)
{
    struct rp_crew *crew = stripe->crew;
    if (stripe->is_down == is_down)
        return;
    stripe->is_down = is_down;
    crew->down_count += is_down ? 1 : -1;
    if (crew->down_count == crew->worker_count)
        rp_stripe_wake(&crew->stand_in);
}

static void rest(struct rp_stripe *stripe)
{
    if (stripe->rest_ns)
        return;
    stripe->rest_ns =
        rp_now_ns() + rp_retry_pause_ms(rp_min(stripe->setbacks++, RP_RETRIES - 1)) * RP_NS_PER_MS;
    set_down(stripe, true);
}

/* With fewer stripes than daemons, one whose daemon fails tries those that no other has. */
static void check_health(struct rp_stripe *stripe)
{
    rowpipe_connection *connection = stripe->connection;
    const struct rp_endpoints *endpoints = &stripe->crew->stand_in.connection->endpoints;
    if (stripe->has_dialled && connection->state == RP_LOST) {
        rest(stripe);
        if (stripe->crew->worker_count < endpoints->count)
            connection->socket.endpoint =
                rp_endpoint_after(endpoints, connection->socket.endpoint, stripe->crew->worker_count);
    }
    stripe->has_dialled &= rp_connection_is_connecting(connection);
    if (stripe->rest_ns && rp_now_ns() >= stripe->rest_ns)
        stripe->rest_ns = 0;
    if (!stripe->rest_ns && connection->state == RP_READY)
        set_down(stripe, false);
}

/* ---- A daemon that hangs ---- */

/* A range gets twice as long at each try, and its last as long as it needs, so slow work ends too. */
static bool is_overdue(const struct rp_stripe *stripe, uint64_t now_ns)
{
    for (const struct rp_part *part = stripe->parts; part < stripe->parts + stripe->part_count; part++) {
        const uint64_t patience_ns =
            rp_max(LEAST_PATIENCE_NS, PATIENCE_IN_PARTS * part->spread->slowest_part_ns);
        if (part->job->spent || part->range->failures >= RP_RETRIES ||
            now_ns < stripe->waiting_since_ns + (patience_ns << part->range->failures))
            return false;
    }
    return stripe->part_count > 0;
}

static bool share_a_daemon(const struct rp_stripe *a, const struct rp_stripe *b)
{
    return a->connection->socket.endpoint == b->connection->socket.endpoint;
}

static bool another_daemon_is_well(const struct rp_stripe *stripe, uint64_t now_ns)
{
    const struct rp_crew *crew = stripe->crew;
    for (const struct rp_stripe *other = crew->workers; other < crew->workers + crew->worker_count; other++)
        if (!share_a_daemon(stripe, other) && !other->is_down &&
            (!other->part_count || now_ns < other->waiting_since_ns + REVIEW_NS))
            return true;
    return false;
}

/* Hanging up fails its parts as worth a retry. The daemon's other stripes must be welcomed afresh, or the
 * ranges might go straight to them. */
static bool leave_if_hung(struct rp_stripe *stripe)
{
    struct rp_crew *crew = stripe->crew;
    const uint64_t now_ns = rp_now_ns();
    if (!is_overdue(stripe, now_ns) || !another_daemon_is_well(stripe, now_ns))
        return false;
    for (struct rp_stripe *other = crew->workers; other < crew->workers + crew->worker_count; other++)
        other->must_hang_up |= share_a_daemon(stripe, other);
    rp_connection_hang_up(stripe->connection);
    return true;
}

/* ---- Parts that have ended ---- */

static void name_device(struct rp_spread *spread, const char *device)
{
    char *known = spread->devices, *longer;
    if (known && strstr(known, device))
        return;
    if (asprintf(&longer, "%s%s%s", known ? known : "", known ? " + " : "", device) < 0) {
        rp_spread_fail(spread, &(struct rp_error){RP_FAILED, "out of memory"});
        return;
    }
    free(known);
    spread->devices = longer;
}

static void take_success(struct rp_stripe *stripe, const struct rp_part *part)
{
    struct rp_spread *spread = part->spread;
    const rowpipe_result *result = &part->job->result->exported;
    spread->timings.queue_ns += result->timings.queue_ns;
    spread->timings.upload_ns += result->timings.upload_ns;
    spread->timings.compute_ns += result->timings.compute_ns;
    spread->timings.download_ns += result->timings.download_ns;
    spread->timings.chunks += result->timings.chunks;
    spread->ended_ns = rp_now_ns();
    spread->slowest_part_ns = rp_max(spread->slowest_part_ns, spread->ended_ns - stripe->waiting_since_ns);
    stripe->waiting_since_ns = spread->ended_ns;
    stripe->setbacks = 0;
    name_device(spread, result->device);
    spread->done++;
    part->range->is_done = true;
}

/* When a daemon dies, a range may meet each of its stripes before they know. */
static void take_failure(struct rp_stripe *stripe, const struct rp_part *part)
{
    struct rp_crew *crew = stripe->crew;
    struct rp_spread *spread = part->spread;
    const struct rp_exchange *exchange = &part->job->exchange;
    struct rp_error error = exchange->error;
    if (rp_code_is_retryable(error.code) && exchange->worth_retrying && !stands_in(stripe) &&
        !part->job->spent && part->range->failures++ < crew->worker_count + RP_RETRIES) {
        rest(stripe);
        spread->retries++;
        rp_list_append(spread->waiting.next, &part->range->link);
        rp_crew_enqueue(crew, spread);
        return;
    }
    const char *address = stripe->connection->socket.endpoint->address.text;
    if (has_several_daemons(crew) && !stands_in(stripe) && !strstr(error.message, address))
        rp_error_prefix(&error, "%s: ", address);
    rp_spread_fail(spread, &error);
}

/* Once the lock is let go, the spread may be gone. */
static void report(struct rp_stripe *stripe, const struct rp_part *part)
{
    struct rp_spread *spread = part->spread;
    spread->spent |= part->job->spent;
    if (part->job->exchange.error.code == RP_OK)
        take_success(stripe, part);
    else
        take_failure(stripe, part);
    rp_job_destroy(part->job);
    spread->running--;
    if (spread->is_ordered || spread->is_stopped || spread->done == spread->range_count)
        rp_stripe_wake(&stripe->crew->stand_in);
}

/* True if it has cancelled one. */
static bool review_parts(struct rp_stripe *stripe)
{
    bool has_cancelled = false;
    size_t kept = 0;
    for (const struct rp_part *part = stripe->parts; part < stripe->parts + stripe->part_count; part++) {
        if (part->spread->is_stopped && !part->job->cancelled) {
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
    if (stripe->part_count == RP_STRIPE_PARTS || stripe->rest_ns)
        return false;
    if (stands_in(stripe) && stripe->crew->down_count < stripe->crew->worker_count)
        return false;
    const rowpipe_job *last = stripe->part_count ? stripe->parts[stripe->part_count - 1].job : NULL;
    return !last ||
           (last->attempt.rows_sent == last->end_row && rp_outbox_is_empty(&stripe->connection->outbox));
}

/* Jobs take turns by range. */
static void start_part(struct rp_stripe *stripe)
{
    struct rp_spread *spread = RP_CONTAINER(rp_list_pop(&stripe->crew->queue), struct rp_spread, turn);
    struct rp_range *range = RP_CONTAINER(rp_list_pop(&spread->waiting), struct rp_range, link);
    rp_crew_enqueue(stripe->crew, spread);

    struct rp_error error;
    rowpipe_job *job = rp_range_create_part(range, spread->job, stripe->connection, &error);
    if (!job) {
        rp_spread_fail(spread, &error);
        return;
    }
    job->exchange.retries = stands_in(stripe) ? 0 : RP_RETRIES;
    job->waits_for_acceptance = stripe->connection->chunk_bytes < spread->chunk_bytes;
    rp_deadline_start(job);
    rp_exchange_start(&job->exchange);
    if (!stripe->part_count)
        stripe->waiting_since_ns = rp_now_ns();
    stripe->parts[stripe->part_count++] = (struct rp_part){job, spread, range};
    spread->running++;
}

/* A worker takes no range until it is connected, so a daemon that is silent or full holds up nothing. */
static bool seek_work(struct rp_stripe *stripe)
{
    rowpipe_connection *connection = stripe->connection;
    const bool is_free = has_room(stripe);
    stripe->is_hungry = is_free && rp_list_empty(&stripe->crew->queue);
    if (!is_free || stripe->is_hungry || (!stands_in(stripe) && rp_connection_is_connecting(connection)))
        return false;
    if (stands_in(stripe) || connection->state == RP_READY) {
        start_part(stripe);
    } else {
        stripe->has_dialled = true;
        rp_connection_begin_dialling(connection);
    }
    return true;
}

bool rp_stripe_serve(struct rp_stripe *stripe)
{
    pthread_mutex_lock(&stripe->crew->lock);
    bool has_news = review_parts(stripe);
    if (!stands_in(stripe)) {
        has_news |= leave_if_hung(stripe);
        check_health(stripe);
    }
    if (stripe->must_hang_up && !stripe->part_count) {
        stripe->must_hang_up = stripe->has_dialled = false;
        rp_connection_hang_up(stripe->connection);
    }
    has_news |= seek_work(stripe);
    pthread_mutex_unlock(&stripe->crew->lock);
    return has_news;
}
