#include "client/lib/spread.h"

#include <stdlib.h>

#include "client/lib/crew.h"
#include "client/lib/feed.h"
#include "client/lib/resident.h"

/* Below this, waking threads and asking for the plan cost about what they save. */
#define SMALLEST_JOB_BYTES (8 * RP_MIB)

/* The job ends with its last range, so each stripe gets several, down to a size that still pays for its
 * request. */
#define RANGES_PER_STRIPE 8
#define SMALLEST_RANGE_BYTES RP_MIB

/* What each range repeats, which is the halo, the shared operands and a total's sums, is at most this share.
 */
#define REPEATED_SHARE 8

/* Beside one for each stripe: a stream's range that is being read, and one that is being written. */
#define SPARE_RANGES 2

/* A stream's ranges together hold this many chunks for each daemon, however many stripes there are. */
#define STREAM_CHUNKS 2

/* Where rows are not contiguous, a stream's callbacks move a run for each sample of a row. */
#define SHORTEST_RUN_BYTES (4 * RP_KIB)

/* ---- Whether, and how ---- */

struct traffic {
    uint64_t all, framed;
    bool has_resident;
};

static void count(struct traffic *traffic, const struct rp_port *port)
{
    traffic->has_resident |= rp_port_is_resident(port);
    traffic->all += port->size;
    traffic->framed += rp_port_region(port) ? 0 : port->size;
}

/* A part cannot use a region, so on one daemon spreading pays only if much must cross the socket anyway. And
 * each stripe needs its own copy of the kept operands. */
bool rp_may_spread(const rowpipe_job *job)
{
    const rowpipe_connection *connection = job->exchange.connection;
    if (connection->stripes < 2 || job->kind == RP_JOB_EXPLAIN || job->end_row < 2)
        return false;
    struct traffic traffic = {0};
    count(&traffic, &job->input);
    count(&traffic, &job->output);
    /* Until the plan tells, a result is taken to be like the last. A wrong guess costs one round trip. */
    if (job->kind == RP_JOB_IN_MEMORY && !job->output.data)
        count(&traffic, &(struct rp_port){.size = connection->last_result_bytes});
    for (size_t i = 0; i < job->operand_count; i++)
        count(&traffic, &job->operands[i].port);
    const uint64_t bytes = connection->endpoints.count > 1 ? traffic.all : traffic.framed;
    return !traffic.has_resident && bytes >= SMALLEST_JOB_BYTES && bytes >= traffic.all / 3 &&
           bytes / connection->stripes >= rp_kept_set_bytes(job->kept);
}

struct cut {
    uint64_t range_rows, ring_size; /* 0 if it cannot be cut */
};

/* A range is one piece. */
static struct cut cut_stream(const rowpipe_job *job, uint64_t row_bytes, uint64_t fewest)
{
    const rowpipe_connection *connection = job->exchange.connection;
    const uint64_t chunk_rows = job->result->exported.chunk_rows,
                   ring_size = connection->stripes + SPARE_RANGES;
    const uint64_t room =
        STREAM_CHUNKS * connection->endpoints.count * rp_max(connection->chunk_bytes / row_bytes, 1);
    const uint64_t run_rows = job->numbering.inner > 1 ? SHORTEST_RUN_BYTES / job->input.sample_bytes : 1;
    const uint64_t rows = rp_max(rp_min(rp_max(room / ring_size, run_rows), chunk_rows), fewest);
    if (rows > chunk_rows || room / rows <= SPARE_RANGES)
        return (struct cut){0};
    return (struct cut){rows, rp_min(room / rows, ring_size)};
}

/* It depends on nothing that varies between runs, so a total's bits repeat. */
static struct cut choose_cut(const rowpipe_job *job)
{
    const rowpipe_result *plan = &job->result->exported;
    uint64_t row_bytes = rp_port_bytes(&job->input, 1), repeated_bytes = rp_range_sums_bytes(job);
    for (size_t i = 0; i < job->operand_count; i++) {
        const struct rp_port *port = &job->operands[i].port;
        row_bytes += plan->roles[i]->streamed_length ? rp_port_bytes(port, 1) : 0;
        repeated_bytes += plan->roles[i]->shared ? port->size : 0;
    }
    row_bytes = rp_max(rp_max(row_bytes, plan->total ? 0 : rp_port_bytes(&job->output, 1)), 1);
    const uint64_t fewest =
        REPEATED_SHARE * (rp_min(plan->halo_before, job->end_row) + rp_min(plan->halo_after, job->end_row)) +
        REPEATED_SHARE * repeated_bytes / row_bytes;
    if (job->kind == RP_JOB_STREAM)
        return cut_stream(job, row_bytes, fewest);

    const uint64_t share =
        rp_divide_up(job->end_row, (uint64_t)RANGES_PER_STRIPE * job->exchange.connection->stripes);
    const uint64_t smallest = rp_divide_up(SMALLEST_RANGE_BYTES, row_bytes);
    const uint64_t rows = rp_max(rp_max(rp_min(share, plan->chunk_rows), smallest), fewest);
    return (struct cut){rows, rp_divide_up(job->end_row, rows)};
}

static struct rp_spread *create(rowpipe_job *job, struct cut cut)
{
    const rowpipe_connection *connection = job->exchange.connection;
    struct rp_spread *spread = malloc(sizeof *spread);
    if (!spread)
        return NULL;
    const uint64_t range_count = rp_divide_up(job->end_row, cut.range_rows),
                   sums_bytes = rp_range_sums_bytes(job);
    *spread = (struct rp_spread){
        .job = job,
        .range_rows = cut.range_rows,
        .range_count = range_count,
        .ring_size = cut.ring_size,
        .chunk_bytes = connection->chunk_bytes,
        .is_ordered = job->kind == RP_JOB_STREAM || job->result->exported.total,
        .sums = calloc(1, sums_bytes + 1),
        .began_ns = rp_now_ns(),
    };
    rp_list_init(&spread->link);
    rp_list_init(&spread->turn);
    rp_list_init(&spread->waiting);
    spread->ranges = calloc(spread->ring_size, sizeof *spread->ranges);
    if (spread->ranges && spread->sums)
        return spread;
    rp_spread_destroy(spread);
    return NULL;
}

void rp_spread_destroy(struct rp_spread *spread)
{
    if (!spread)
        return;
    for (uint64_t i = 0; spread->ranges && i < spread->ring_size; i++)
        rp_range_destroy(&spread->ranges[i], spread->job);
    free(spread->ranges);
    free(spread->sums);
    free(spread->devices);
    free(spread);
}

/* ---- Stopping ---- */

void rp_spread_fail(struct rp_spread *spread, const struct rp_error *error)
{
    if (spread->is_stopped)
        return;
    spread->is_stopped = true;
    spread->error = *error;
    rp_list_remove(&spread->turn);
    rp_crew_wake_all(spread->job->exchange.connection->crew);
}

static void fail(struct rp_crew *crew, struct rp_spread *spread, const struct rp_error *error)
{
    pthread_mutex_lock(&crew->lock);
    rp_spread_fail(spread, error);
    pthread_mutex_unlock(&crew->lock);
}

void rp_spread_stop(rowpipe_job *job, const struct rp_error *error)
{
    struct rp_crew *crew = rp_crew_of(job->exchange.connection);
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    if (job->spread->done < job->spread->range_count)
        rp_spread_fail(job->spread, error);
    pthread_mutex_unlock(&crew->lock);
}

/* ---- The caller's thread's share ---- */

static struct rp_range *range_at(const struct rp_spread *spread, uint64_t number)
{
    return &spread->ranges[number % spread->ring_size];
}

/* Fills this many more ranges, and only then lets the stripes at them: in place, all halos are saved first.
 */
static void offer(struct rp_crew *crew, struct rp_spread *spread, uint64_t count)
{
    rowpipe_job *job = spread->job;
    for (uint64_t number = spread->filled; number < spread->filled + count; number++) {
        struct rp_range *range = range_at(spread, number);
        range->first = number * spread->range_rows;
        range->end = range->first + rp_min(spread->range_rows, job->end_row - range->first);
        range->failures = 0;
        range->is_done = false;
        if (!rp_range_fill(range, job)) {
            fail(crew, spread, &job->failure);
            return;
        }
    }
    pthread_mutex_lock(&crew->lock);
    for (; count; count--)
        rp_list_append(&spread->waiting, &range_at(spread, spread->filled++)->link);
    rp_crew_enqueue(crew, spread);
    pthread_mutex_unlock(&crew->lock);
}

bool rp_spread_begin(rowpipe_job *job)
{
    const struct cut cut = rp_may_spread(job) ? choose_cut(job) : (struct cut){0};
    if (!cut.range_rows || cut.range_rows >= job->end_row)
        return false;
    struct rp_crew *crew = rp_crew_hire(job->exchange.connection);
    if (!crew || !(job->spread = create(job, cut)))
        return false;
    job->exchange.phase = RP_SPREAD;
    rp_list_append(&crew->spreads, &job->spread->link);
    if (job->kind == RP_JOB_IN_MEMORY)
        offer(crew, job->spread, job->spread->range_count);
    else if (!rp_feed_read_shared(job))
        fail(crew, job->spread, &job->failure);
    return true;
}

static void finish(struct rp_spread *spread)
{
    rowpipe_job *job = spread->job;
    struct rp_result *result = job->result;
    job->exchange.connection->exchanges.retries += spread->retries;
    job->spent |= spread->spent;
    if (spread->is_stopped) {
        job->exchange.error = spread->error;
    } else if (result->exported.total && !rp_range_deliver_total(job, spread->sums)) {
        job->exchange.error = job->failure;
    } else {
        result->exported.timings = spread->timings;
        result->exported.timings.total_ns = spread->ended_ns - spread->began_ns;
        result->exported.device = result->device = spread->devices;
        spread->devices = NULL;
    }
    rp_job_note_spent(job);
    job->exchange.phase = RP_IDLE;
    job->spread = NULL;
    rp_list_remove(&spread->link);
    rp_spread_destroy(spread);
}

/* A stream reads one range at a time and rings for another turn, so that the connection's other jobs move
 * too. */
static void tend(struct rp_crew *crew, struct rp_spread *spread)
{
    pthread_mutex_lock(&crew->lock);
    const bool is_stopped = spread->is_stopped, is_quiet = !spread->running;
    uint64_t ripe = spread->retired;
    while (ripe < spread->filled && range_at(spread, ripe)->is_done)
        ripe++;
    pthread_mutex_unlock(&crew->lock);
    if (is_stopped) {
        if (is_quiet)
            finish(spread);
        return;
    }

    for (; spread->retired < ripe; spread->retired++) {
        if (!rp_range_retire(range_at(spread, spread->retired), spread->job, spread->sums)) {
            fail(crew, spread, &spread->job->failure);
            return;
        }
    }
    if (spread->retired == spread->range_count) {
        finish(spread);
    } else if (spread->filled < rp_min(spread->range_count, spread->retired + spread->ring_size)) {
        offer(crew, spread, 1);
        rp_stripe_wake(&crew->stand_in);
    }
}

void rp_spreads_tend(rowpipe_connection *connection)
{
    struct rp_crew *crew = rp_list_empty(&connection->crew->spreads) ? NULL : rp_crew_of(connection);
    if (!crew)
        return;
    if (rp_stripe_serve(&crew->stand_in))
        rp_stripe_wake(&crew->stand_in);
    RP_LIST_EACH (link, &crew->spreads)
        tend(crew, RP_CONTAINER(link, struct rp_spread, link));
}
