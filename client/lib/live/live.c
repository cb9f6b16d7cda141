/* The public calls for live input. The producer's only fill the segments. The consumer's turn what has come
 * into batches, and hand on their results in order. */
#include <stdlib.h>
#include <string.h>

#include "client/lib/connection.h"
#include "client/lib/live/batch.h"
#include "client/lib/live/combination.h"
#include "client/lib/live/copiers.h"
#include "client/lib/live/filling.h"
#include "client/lib/transport/convert.h"

/* A segment is the largest batch. Together they bound the memory, and how far the producer may run ahead. */
#define SEGMENT_BYTES (2 * RP_MIB)
#define ALL_SEGMENTS_BYTES (24 * RP_MIB)
#define MOST_SEGMENTS 8
#define FEWEST_SEGMENTS 3

/* A segment grows until its halo is at most this share of it, if that takes no more than all of them would.
 */
#define HALO_SHARE 4

#define MOST_BATCHES 16
#define ALIGNMENT (4 * RP_KIB)

struct rowpipe_live {
    struct rp_batching batching;
    struct rp_segments segments;
    struct rp_copiers *copiers;
    uint64_t segment_units, results_offset; /* each segment's results follow its input */

    struct rp_live_batch batches[MOST_BATCHES];
    uint64_t batches_sent, batches_done;
    uint64_t units_sent, units_done;
    struct rp_arrivals arrivals;

    struct rp_combination combination;
    uint64_t began_ns;
    rowpipe_timings timings;
    char *device;
    bool has_ended;
    struct rp_error failure; /* with no code until there is one */
};

/* ---- Opening ---- */

static uint64_t power_of_two_within(uint64_t count)
{
    return UINT64_C(1) << (63 - __builtin_clzll(count));
}

static uint64_t count_segment_units(const rowpipe_live *live)
{
    const struct rp_batching *batching = &live->batching;
    const uint64_t result_bytes = rp_adds_batches(batching) ? 0 : rowpipe_array_bytes(&batching->result);
    const uint64_t input_bytes = rp_max(batching->window, batching->hop) * batching->item_bytes;
    const uint64_t unit_bytes = rp_max(rp_max(input_bytes, result_bytes), 1);
    const uint64_t for_halo =
        rp_min(HALO_SHARE * (batching->before + batching->after), ALL_SEGMENTS_BYTES / unit_bytes);
    const uint64_t units = rp_max(rp_max(SEGMENT_BYTES / unit_bytes, for_halo), 1);
    return rp_min(rp_is_recording(batching) ? power_of_two_within(units) : units,
                  rp_max(rp_units_in(batching, batching->input.shape[0]), 1));
}

/* Faulting in and pinning the segments takes longer than a short stream does, so a connection keeps
 * the last ones. Those of huge items are too large to keep, and a lost daemon may yet write to any that it
 * had. */
static void leave_memory(rowpipe_connection *connection, void *memory)
{
    if (!memory)
        return;
    const struct rp_client_region *region = rp_region_find(&connection->session.regions, memory);
    if (connection->spare_segments || region->size > ALL_SEGMENTS_BYTES || region->is_exposed)
        rowpipe_free(connection, memory);
    else
        connection->spare_segments = memory;
}

static void *take_memory(rowpipe_connection *connection, size_t size, rowpipe_error *error)
{
    void *spare = connection->spare_segments;
    connection->spare_segments = NULL;
    if (spare && rp_region_find(&connection->session.regions, spare)->size >= size)
        return spare;
    rowpipe_free(connection, spare);
    return rowpipe_alloc(connection, size, error);
}

static bool make_segments(rowpipe_live *live, struct rp_error *error)
{
    const struct rp_batching *batching = &live->batching;
    struct rp_segments *segments = &live->segments;
    const uint64_t units = live->segment_units = count_segment_units(live);
    segments->lead = batching->before * batching->item_bytes;
    segments->stride = units * batching->hop * batching->item_bytes;
    segments->capacity =
        segments->lead + rp_max(rp_items_for(batching, units) * batching->item_bytes, segments->stride);
    live->results_offset = rp_round_up(segments->capacity, ALIGNMENT);
    const uint64_t results = rp_adds_batches(batching) ? 1 : batching->before + units + batching->after;
    segments->pitch =
        live->results_offset + rp_round_up(results * rowpipe_array_bytes(&batching->result), ALIGNMENT);
    segments->count = rp_max(rp_min(ALL_SEGMENTS_BYTES / segments->pitch, MOST_SEGMENTS), FEWEST_SEGMENTS);

    rowpipe_error failure;
    if (!(segments->memory = take_memory(batching->connection, segments->count * segments->pitch, &failure)))
        rp_import_error(&failure, "alloc", error);
    return segments->memory != NULL;
}

/* With no length to go by, only the limit on size may yet be met. */
static bool check_later_steps(const rowpipe_live *live, struct rp_error *error)
{
    const struct rp_batching *batching = &live->batching;
    return rp_combination_check(batching, rp_units_in(batching, batching->input.shape[0]), error) ||
           (error->code == RP_LIMIT && !live->batching.knows_length && batching->combining == RP_GATHERED);
}

rowpipe_live *rowpipe_live_open(rowpipe_connection *connection, const char *chain, const rowpipe_array *input,
                                int axis, const rowpipe_job_options *options, rowpipe_error *error)
{
    struct rp_error failure;
    rowpipe_live *live = calloc(1, sizeof *live);
    if (!live)
        return rp_export_out_of_memory(error);
    const struct rp_job_arguments arguments = {RP_JOB_EXPLAIN, chain, input, axis, options};
    live->began_ns = rp_now_ns();
    if (rp_segments_init(&live->segments, &failure) &&
        ((live->copiers = rp_copiers_create()) || rp_out_of_memory(&failure)) &&
        rp_batching_init(&live->batching, connection, &arguments, &failure) &&
        check_later_steps(live, &failure) && make_segments(live, &failure))
        return live;
    rowpipe_live_close(live);
    return rp_export_error(&failure, error);
}

static void cancel_batches(rowpipe_live *live)
{
    for (struct rp_live_batch *batch = live->batches; batch < live->batches + MOST_BATCHES; batch++)
        if (batch->job)
            rowpipe_cancel(batch->job);
    for (struct rp_live_batch *batch = live->batches; batch < live->batches + MOST_BATCHES; batch++)
        if (batch->job)
            rowpipe_result_free(rowpipe_wait(batch->job, NULL));
}

void rowpipe_live_close(rowpipe_live *live)
{
    if (!live)
        return;
    rp_copiers_destroy(live->copiers);
    cancel_batches(live);
    leave_memory(live->batching.connection, live->segments.memory);
    rp_segments_destroy(&live->segments);
    rp_combination_destroy(&live->combination);
    rp_batching_destroy(&live->batching);
    free(live->device);
    free(live);
}

/* ---- The producer ---- */

void *rowpipe_live_reserve(rowpipe_live *live, size_t *room, int timeout_ms)
{
    return rp_segments_reserve(&live->segments, room, timeout_ms);
}

void rowpipe_live_commit(rowpipe_live *live, size_t size)
{
    rp_segments_commit(&live->segments, size);
}

uint64_t rowpipe_live_put_from(rowpipe_live *live, uint64_t size, rowpipe_live_reader read, void *context,
                               size_t threads, rowpipe_error *error)
{
    struct rp_error failure = {RP_OK};
    const uint64_t taken = rp_fill_segments(&live->segments, size, read, context, threads, &failure);
    rp_export_error(&failure, error);
    return taken;
}

size_t rowpipe_live_put(rowpipe_live *live, const void *data, size_t size, int timeout_ms)
{
    size_t taken = 0, room;
    for (void *place; taken < size && (place = rowpipe_live_reserve(live, &room, timeout_ms));) {
        const size_t part = rp_min(room, size - taken);
        rp_copiers_copy(live->copiers, place, (const char *)data + taken, part);
        rowpipe_live_commit(live, part);
        taken += part;
    }
    return taken;
}

void rowpipe_live_end(rowpipe_live *live)
{
    rp_segments_end(&live->segments);
}

/* ---- Sending batches ---- */

static uint64_t items_come(const rowpipe_live *live)
{
    return live->arrivals.bytes / live->batching.item_bytes;
}

/* The units that the next batch should have, which may be none yet.
 *
 * While a batch is in flight, only a segment's end starts another. So a slow input has each result at once,
 * and a fast one has large batches. Sums wait for that end in any case, so that their bits repeat. */
static uint64_t units_due(rowpipe_live *live)
{
    const struct rp_batching *batching = &live->batching;
    const uint64_t sent = live->units_sent, end = rp_round_up(sent + 1, live->segment_units);
    const bool hurries = batching->combining == RP_PASSED_ON && live->batches_sent == live->batches_done;
    const uint64_t wanted = rp_items_for(batching, hurries ? sent + 1 : end) * batching->item_bytes;
    live->arrivals = rp_segments_await(&live->segments, wanted);
    if (live->arrivals.has_ended)
        return rp_min(rp_units_in(batching, items_come(live)), end) - sent;
    if (live->arrivals.bytes < wanted)
        return 0;
    const uint64_t units = rp_min(rp_units_in(batching, items_come(live) - batching->after), end) - sent;
    /* Each length of a recording's batches is a plan of its own, so there are few of them. */
    return rp_is_recording(batching) && !rp_adds_batches(batching) ? power_of_two_within(units) : units;
}

static struct rp_live_batch next_batch(const rowpipe_live *live, uint64_t units)
{
    const struct rp_batching *batching = &live->batching;
    const struct rp_segments *segments = &live->segments;
    const uint64_t first = live->units_sent, segment = first / live->segment_units;
    const uint64_t halo = rp_min(batching->before, first), first_item = first * batching->hop - halo;
    const uint64_t place =
        rp_adds_batches(batching) ? 0 : first % live->segment_units + batching->before - halo;
    return (struct rp_live_batch){
        .batching = batching,
        .first = first,
        .count = units,
        .first_item = first_item,
        .items = rp_min(rp_items_for(batching, first + units), items_come(live)) - first_item,
        .input = rp_segments_at(segments, segment, first_item * batching->item_bytes),
        .results = segments->memory + segment % segments->count * segments->pitch + live->results_offset +
                   place * rowpipe_array_bytes(&batching->result),
    };
}

static bool send_batches(rowpipe_live *live)
{
    for (uint64_t units; live->batches_sent - live->batches_done < MOST_BATCHES &&
                         (units = units_due(live)) &&
                         rp_segments_begin(&live->segments, live->units_sent / live->segment_units);) {
        struct rp_live_batch *batch = &live->batches[live->batches_sent++ % MOST_BATCHES];
        *batch = next_batch(live, units);
        live->units_sent += units;
        if (!rp_batch_submit(batch, &live->failure))
            return false;
    }
    return true;
}

/* ---- Taking their results ---- */

static void note_result(rowpipe_live *live, const rowpipe_result *result)
{
    rp_timings_add(&live->timings, &result->timings);
    if (!live->device)
        live->device = strdup(result->device);
}

static bool oldest_has_ended(const rowpipe_live *live)
{
    const rowpipe_job *job = live->batches[live->batches_done % MOST_BATCHES].job;
    return job && rowpipe_has_ended(job);
}

/* Takes the oldest batch if it is done, and returns how many units it had. One that failed for want of a
 * daemon is sent again, since its input is still in its segment. */
static uint64_t take_batch(rowpipe_live *live, rowpipe_piece *piece)
{
    struct rp_live_batch *batch = &live->batches[live->batches_done % MOST_BATCHES];
    if (!oldest_has_ended(live))
        return 0;
    rowpipe_error failure;
    rowpipe_result *result = rowpipe_wait(batch->job, &failure);
    batch->job = NULL;
    if (!result) {
        if (rp_batching_should_retry(&live->batching, &failure, &batch->failing_since_ns))
            rp_batch_submit(batch, &live->failure);
        else
            rp_import_error(&failure, "job", &live->failure);
        return 0;
    }
    note_result(live, result);
    rowpipe_result_free(result);
    live->batches_done++;
    live->units_done += batch->count;
    *piece = (rowpipe_piece){rp_batch_results(batch), batch->first};
    return batch->count;
}

static bool is_drained(const rowpipe_live *live)
{
    return live->arrivals.has_ended && live->units_done == rp_units_in(&live->batching, items_come(live));
}

/* A recording that is shorter than a window is planned again too, for the daemon to say why it fails. */
static rowpipe_live_event finish(rowpipe_live *live, rowpipe_piece *piece)
{
    struct rp_batching *batching = &live->batching;
    live->has_ended = true;
    if (rp_is_recording(batching) && (batching->combining == RP_GATHERED || !live->units_done) &&
        !rp_batching_replan(batching, items_come(live), &live->failure))
        return ROWPIPE_LIVE_FAILED;
    if (batching->combining == RP_PASSED_ON)
        return ROWPIPE_LIVE_ENDED;
    batching->input.shape[0] = items_come(live);
    *piece = (rowpipe_piece){.array = batching->plan->array};
    if (!(piece->array.data = rp_combination_finish(&live->combination, batching, &live->failure)))
        return ROWPIPE_LIVE_FAILED;
    if (live->combination.finished)
        note_result(live, live->combination.finished);
    return ROWPIPE_LIVE_PIECE;
}

/* Does all that needs no waiting, up to the next piece. */
static rowpipe_live_event advance(rowpipe_live *live, rowpipe_piece *piece)
{
    for (;;) {
        rp_segments_release(&live->segments, live->units_done / live->segment_units);
        const uint64_t units = take_batch(live, piece);
        if (live->failure.code || !send_batches(live))
            return ROWPIPE_LIVE_FAILED;
        if (units && live->batching.combining == RP_PASSED_ON)
            return ROWPIPE_LIVE_PIECE;
        if (units &&
            !rp_combination_add(&live->combination, &live->batching, &piece->array, units, &live->failure))
            return ROWPIPE_LIVE_FAILED;
        /* Sending may have ended a job, and no event would tell of that. */
        if (!units && !oldest_has_ended(live))
            return is_drained(live) ? finish(live, piece) : ROWPIPE_LIVE_WAITING;
    }
}

rowpipe_live_event rowpipe_live_next(rowpipe_live *live, rowpipe_piece *piece, int timeout_ms,
                                     rowpipe_error *error)
{
    const uint64_t deadline_ns = timeout_ms < 0 ? UINT64_MAX : rp_now_ns() + timeout_ms * RP_NS_PER_MS;
    rowpipe_live_event event = live->failure.code ? ROWPIPE_LIVE_FAILED
                               : live->has_ended  ? ROWPIPE_LIVE_ENDED
                                                  : advance(live, piece);
    for (bool may_wait = true; event == ROWPIPE_LIVE_WAITING && may_wait; event = advance(live, piece))
        may_wait =
            rp_connection_run_until_woken(live->batching.connection, live->segments.wakeup, deadline_ns) &&
            rp_now_ns() < deadline_ns;
    if (event == ROWPIPE_LIVE_FAILED) {
        rp_segments_end(&live->segments);
        rp_export_error(&live->failure, error);
    }
    return event;
}

/* Results that are passed on grow along the first axis, which is a recording's result's own. */
static void set_length(rowpipe_result *result, uint64_t length)
{
    if (result->axes.count && !result->axes.down) {
        result->row_length = result->axes.count == 2 ? length * result->array.shape[1] : length;
        result->height = result->axes.count == 2 ? length : 0;
    }
    result->array.shape[0] = length;
}

const rowpipe_result *rowpipe_live_result(rowpipe_live *live)
{
    rowpipe_result *result = live->batching.plan;
    result->waits_for_end = live->batching.combining != RP_PASSED_ON;
    if (!result->waits_for_end && (live->has_ended || !live->batching.knows_length))
        set_length(result, live->units_done);
    if (live->device)
        result->device = live->device;
    result->timings = live->timings;
    result->timings.total_ns = rp_now_ns() - live->began_ns;
    return result;
}
