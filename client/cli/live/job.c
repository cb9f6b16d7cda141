#include "client/cli/live/job.h"

#include <inttypes.h>

#include "client/cli/array/api_types.h"
#include "common/items.h"
#include "common/util.h"

/* A recording of up to this size is as quick as one job. */
#define LONG_BYTES (4 * RP_MIB)

/* A batch has a window of every channel, so with fewer windows than these it is better to go row by row. */
#define FEWEST_WINDOWS 16

/* From this size on, the library spreads a job over several daemons. */
#define SPREAD_BYTES (8 * RP_MIB)

/* How often the wait for results looks at Ctrl-C, the deadline and the private daemon. */
#define WATCH_MS 100

/* ---- Which inputs ---- */

static bool has_only_shared_operands(const rowpipe_result *plan)
{
    for (size_t each = 0; each < plan->role_count; each++)
        if (plan->roles[each]->streamed_length)
            return false;
    return true;
}

static bool runs_as_recording(const struct reader *reader, const rowpipe_result *plan)
{
    const rowpipe_array *array = &reader->array;
    const unsigned axis = plan->input_axes.across;
    if (!plan->window || reader->read_some)
        return plan->window && axis == reader->endless_axis;
    const struct rp_shape shape = shape_of(array);
    const struct rp_layout layout = rp_item_layout(&shape, rp_row_axes(axis), array->fortran);
    if (!rowpipe_array_bytes(array) || (array->fortran && rp_item_orders_differ(&shape, rp_row_axes(axis))))
        return false;
    if (layout.length * rp_type_size(type_of(array)) > LONG_BYTES)
        return true;
    return layout.outer == 1 && layout.length / plan->window >= FEWEST_WINDOWS &&
           (reader->source.is_pipe || rowpipe_array_bytes(array) > LONG_BYTES);
}

/* The axes before the job's own count as one, so that an item is as small as it can be. */
static rowpipe_array as_items(const rowpipe_array *array, unsigned merged_axes)
{
    rowpipe_array items = {.type = array->type, .rank = 1, .shape = {1}};
    for (unsigned axis = 0; axis < array->rank; axis++) {
        if (axis < merged_axes)
            items.shape[0] *= array->shape[axis];
        else
            items.shape[items.rank++] = array->shape[axis];
    }
    return items;
}

static unsigned first_axis(const rowpipe_result *plan)
{
    return (unsigned)rp_min(plan->input_axes.down, plan->input_axes.across);
}

/* In one job, a result would wait for a whole chunk to come. A large job on several daemons is better off
 * spread over them. */
static bool runs_as_piped_items(const struct reader *reader, const rowpipe_result *plan,
                                const struct daemon *daemon)
{
    const rowpipe_array *array = &reader->array;
    const bool is_spread = daemon->has_peers && rowpipe_array_bytes(array) >= SPREAD_BYTES;
    if (!reader->source.is_pipe || !reader->follows_source || is_spread || array->fortran ||
        !first_axis(plan) || !rowpipe_array_bytes(array))
        return false;
    const struct rp_shape shape = shape_of(array);
    const uint64_t item_bytes = rowpipe_array_bytes(array) / as_items(array, first_axis(plan)).shape[0];
    return item_bytes <= LONG_BYTES || rp_item_layout(&shape, axes_of(plan->input_axes), false).inner == 1;
}

bool live_job_suits(const struct reader *reader, const rowpipe_result *plan, const struct daemon *daemon)
{
    if (reader->read_some && !reader->format)
        return true;
    return has_only_shared_operands(plan) && !plan->gathers && plan->input_reads == 1 &&
           (runs_as_recording(reader, plan) ||
            (!reader->read_some && runs_as_piped_items(reader, plan, daemon)));
}

/* ---- Opening ---- */

/* Sets how the file is read, and returns the array that the library gets: its samples come first. */
static rowpipe_array arrange_recording(struct live_feed *feed, unsigned axis)
{
    const rowpipe_array *array = &feed->reader->array;
    const struct rp_shape shape = shape_of(array);
    feed->layout = rp_item_layout(&shape, rp_row_axes(axis), array->fortran);
    rowpipe_array items = {.type = array->type, .rank = 1, .shape = {array->shape[axis]}};
    for (unsigned each = 0; each < array->rank; each++)
        if (each != axis)
            items.shape[items.rank++] = array->shape[each];
    return items;
}

static rowpipe_array arrange_items(struct live_feed *feed, unsigned merged_axes)
{
    const rowpipe_array items = as_items(&feed->reader->array, merged_axes);
    const struct rp_shape shape = shape_of(&items);
    feed->layout = rp_item_layout(&shape, rp_row_axes(0), false);
    return items;
}

bool live_job_open(struct live_job *job, const struct daemon *daemon, const char *chain,
                   struct reader *reader, const rowpipe_result *plan, rowpipe_job_options options,
                   struct rp_error *error)
{
    *job = (struct live_job){daemon, reader->read_some ? 0 : options.deadline_ms, .feed.reader = reader};
    const bool is_recording = runs_as_recording(reader, plan);
    const unsigned merged_axes = reader->read_some ? 1 : first_axis(plan);
    rowpipe_array items = is_recording ? arrange_recording(&job->feed, plan->input_axes.across)
                                       : arrange_items(&job->feed, merged_axes);
    job->item_bytes = job->feed.layout.outer * job->feed.layout.inner * rp_type_size(type_of(&items));
    if (reader->read_some)
        items.shape[0] = ROWPIPE_UNKNOWN;
    const int axis = is_recording ? 0 : (int)(plan->input_axes.across + 1 - merged_axes);
    options.planes = plan->input_axes.count == 2;
    options.down_axis = (int)(plan->input_axes.down + 1 - merged_axes);
    options.digest = plan->digest;

    rowpipe_error cause;
    if (!(job->feed.live = rowpipe_live_open(daemon->connection, chain, &items, axis, &options, &cause)))
        return fail_as(error, &cause);
    live_results_init(&job->results, job->feed.live, reader->read_some ? NULL : plan,
                      is_recording ? plan->input_axes.across : 0);
    return true;
}

void live_job_close(struct live_job *job)
{
    if (!job->feed.live)
        return;
    live_feed_stop(&job->feed);
    live_results_close(&job->results);
    rowpipe_live_close(job->feed.live);
}

/* ---- Running ---- */

static const int stop_signals[] = {SIGINT, SIGTERM};
static volatile sig_atomic_t is_interrupted;

static void note_interrupt(int signal)
{
    is_interrupted = true;
}

/* A second signal has its usual effect. One that is ignored stays so. */
static void catch_interrupts(void)
{
    const struct sigaction once = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND | SA_RESTART};
    for (size_t each = 0; each < RP_COUNT(stop_signals); each++) {
        struct sigaction usual;
        if (sigaction(stop_signals[each], NULL, &usual) == 0 && usual.sa_handler == SIG_DFL)
            sigaction(stop_signals[each], &once, NULL);
    }
}

/* The library would wait for a daemon to come back, which a private one never does, and nobody wants after
 * Ctrl-C. */
static bool check_daemon(const struct live_job *job, uint64_t earlier_retries, struct rp_error *error)
{
    const rowpipe_connection *connection = job->daemon->connection;
    return rowpipe_connection_retries(connection) == earlier_retries ||
           !(is_interrupted || daemon_has_exited(job->daemon)) ||
           rp_fail(error, RP_UNAVAILABLE, "the daemon at %s is gone", rowpipe_connection_address(connection));
}

/* Fails only if a result cannot be written. Any other failure is the shortfall. */
static bool take_results(struct live_job *job, struct rp_error *error)
{
    const uint64_t began_ns = rp_now_ns();
    for (;;) {
        if (is_interrupted)
            live_feed_stop(&job->feed);
        const uint64_t retries = rowpipe_connection_retries(job->daemon->connection);
        rowpipe_piece piece;
        rowpipe_error cause;
        const rowpipe_live_event event = rowpipe_live_next(job->feed.live, &piece, WATCH_MS, &cause);
        if (event == ROWPIPE_LIVE_FAILED)
            fail_as(&job->shortfall, &cause);
        else if (event == ROWPIPE_LIVE_PIECE && !live_results_add(&job->results, &piece.array, error))
            return false;
        else if (job->deadline_ms && rp_now_ns() - began_ns > job->deadline_ms * RP_NS_PER_MS)
            rp_error_set(&job->shortfall, RP_EXPIRED, "the job's deadline passed");
        else if (event == ROWPIPE_LIVE_WAITING)
            check_daemon(job, retries, &job->shortfall);
        if (event == ROWPIPE_LIVE_ENDED || job->shortfall.code)
            return true;
    }
}

static void check_last_item(struct live_job *job)
{
    const struct live_feed *feed = &job->feed;
    if (feed->bytes % job->item_bytes && !is_interrupted)
        rp_error_set(&job->shortfall, RP_INVALID,
                     "%s ends in a partial item, which is left out: it has %" PRIu64 " of %" PRIu64
                     " bytes, after %" PRIu64 " whole item%s",
                     feed->reader->source.file.name, feed->bytes % job->item_bytes, job->item_bytes,
                     feed->bytes / job->item_bytes, feed->bytes / job->item_bytes == 1 ? "" : "s");
}

bool live_job_run(struct live_job *job, struct progress_counter *counter, struct rp_error *error)
{
    const bool is_endless = job->feed.reader->read_some;
    if (is_endless)
        catch_interrupts();
    job->feed.counter = counter;
    if (!live_feed_start(&job->feed, error))
        return false;
    const bool written = take_results(job, error);
    live_feed_stop(&job->feed);
    if (!written)
        return false;

    if (job->feed.failure.code)
        job->shortfall = job->feed.failure;
    else if (!job->shortfall.code)
        check_last_item(job);
    if (job->shortfall.code && !(is_endless && job->results.samples)) {
        *error = job->shortfall;
        return false;
    }
    return live_results_finish(&job->results, error);
}
