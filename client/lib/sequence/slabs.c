/* Each device of the connection's daemon, and each other daemon, is a lane, which makes one slab at a time. A
 * lane that fails gives its slab back and drops out. Only the first lane's failure ends the job, and only
 * once it has been left alone. */
#include "client/lib/sequence/slabs.h"

#include <stdlib.h>
#include <string.h>

#include "client/lib/job/deadline.h"
#include "client/lib/job/findings.h"
#include "client/lib/job/session_events.h"
#include "client/lib/striping/workers.h"
#include "client/lib/transport/convert.h"

#define MOST_DEVICE_LANES 16
#define POLL_NS RP_NS_PER_MS

struct slab {
    enum { SLAB_WAITING, SLAB_RUNNING, SLAB_MADE } state;
    double done;
    struct rp_scratch held; /* a stream's slices, while those of an earlier slab are still due */
};

struct lane {
    struct rp_sequel sequel;
    struct rp_session *session; /* NULL for the connection's own */
    rowpipe_job *job;
    uint64_t slab;
    bool has_dropped_out;
};

struct slabs {
    struct rp_sequence sequence;
    uint64_t slices, count;
    struct slab *each;
    uint64_t retired;        /* so many are made and delivered */
    uint64_t slices_written; /* to a stream */
    unsigned device_count, lane_count, running;
    struct lane lanes[];
};

static struct slabs *slabs_of(struct rp_sequence *sequence)
{
    return RP_CONTAINER(sequence, struct slabs, sequence);
}

static uint64_t first_slice(const struct slabs *slabs, uint64_t slab)
{
    return slabs->slices * slab / slabs->count;
}

static uint64_t slices_in(const struct slabs *slabs, uint64_t slab)
{
    return first_slice(slabs, slab + 1) - first_slice(slabs, slab);
}

/* ---- Results ---- */

/* A slab that is tried again repeats some slices, which the stream has had. */
static bool write_slices(struct slabs *slabs, uint64_t first, uint64_t count, const uint8_t *data,
                         rowpipe_error *error)
{
    const rowpipe_job *whole = slabs->sequence.whole;
    for (uint64_t at, some; (at = slabs->slices_written) < first + count; slabs->slices_written += some) {
        some = rp_min(first + count - at, whole->result->exported.chunk_rows);
        if (!whole->stream.write(whole->stream.context, at, some,
                                 data + rp_bytes_of_rows(&whole->output, at - first), error))
            return false;
    }
    return true;
}

static bool take_slices(void *context, uint64_t first, uint64_t count, const void *piece,
                        rowpipe_error *error)
{
    const struct lane *lane = RP_CONTAINER(context, struct lane, sequel);
    struct slabs *slabs = slabs_of(lane->sequel.sequence);
    const struct rp_client_array *output = &slabs->sequence.whole->output;
    uint8_t *held = slabs->each[lane->slab].held.data;
    if (!held)
        return write_slices(slabs, first_slice(slabs, lane->slab) + first, count, piece, error);
    memcpy(held + rp_bytes_of_rows(output, first), piece, rp_bytes_of_rows(output, count));
    return true;
}

static bool has_planned_size(const struct lane *lane, const rowpipe_result *result)
{
    const struct slabs *slabs = slabs_of(lane->sequel.sequence);
    const rowpipe_result *plan = &slabs->sequence.whole->result->exported;
    return result->gathers && result->array.type == plan->array.type &&
           result->row_length == plan->row_length &&
           rowpipe_array_bytes(&result->array) ==
               rp_bytes_of_rows(&slabs->sequence.whole->output, slices_in(slabs, lane->slab));
}

static const struct rp_error misfit = {RP_PROTOCOL,
                                       "the daemon sent a slab of another size than was asked for"};

static bool check_size(void *context, const rowpipe_result *result, rowpipe_error *error)
{
    return has_planned_size(RP_CONTAINER(context, struct lane, sequel), result) ||
           rp_export_error(&misfit, error);
}

static void tell_progress(void *context, double done)
{
    const struct lane *lane = context;
    struct slabs *slabs = slabs_of(lane->sequel.sequence);
    const rowpipe_job_options *options = &slabs->sequence.whole->options;
    slabs->each[lane->slab].done = done;
    double sum = 0;
    for (uint64_t slab = 0; slab < slabs->count; slab++)
        sum += slabs->each[slab].done;
    options->progress(options->progress_context, sum / (double)slabs->count);
}

static void retire_made(struct slabs *slabs)
{
    for (; slabs->retired < slabs->count && slabs->each[slabs->retired].state == SLAB_MADE;
         slabs->retired++) {
        struct rp_scratch *held = &slabs->each[slabs->retired].held;
        rowpipe_error failure = {0};
        struct rp_error error;
        if (held->data && !write_slices(slabs, first_slice(slabs, slabs->retired),
                                        slices_in(slabs, slabs->retired), held->data, &failure)) {
            rp_import_error(&failure, "write", &error);
            rp_sequence_fail(&slabs->sequence, &error);
            return;
        }
        free(held->data);
        *held = (struct rp_scratch){0};
    }
}

/* ---- Lanes ---- */

static bool describe_slab(struct slabs *slabs, struct lane *lane, struct rp_error *error)
{
    const rowpipe_job *whole = slabs->sequence.whole;
    struct rp_sequel *sequel = &lane->sequel;
    rp_sequel_init(sequel, &slabs->sequence, whole->chain);
    for (size_t i = 0; i < whole->operand_count; i++)
        rp_sequel_add_operand(sequel, i);
    const struct rp_row_range slab = {first_slice(slabs, lane->slab), slices_in(slabs, lane->slab)};
    const uint64_t bytes = rp_bytes_of_rows(&whole->output, slab.count);
    sequel->arguments.slab = slab;
    sequel->options.digest = whole->result->exported.digest;
    sequel->options.progress = whole->options.progress ? tell_progress : NULL;
    sequel->options.progress_context = lane;
    if (whole->kind == RP_JOB_IN_MEMORY) {
        sequel->options.result = whole->output.data + rp_bytes_of_rows(&whole->output, slab.first);
        sequel->options.result_size = bytes;
        return true;
    }
    sequel->stream.begin = check_size;
    sequel->stream.write = take_slices;
    sequel->stream.repeatable = true;
    return lane->slab == slabs->retired || rp_scratch_reserve(&slabs->each[lane->slab].held, bytes, error);
}

/* A session has one ring, so each lane of a stream needs its own. */
static rowpipe_job *start_job(struct slabs *slabs, struct lane *lane, struct rp_error *error)
{
    const rowpipe_job *whole = slabs->sequence.whole;
    const unsigned number = (unsigned)(lane - slabs->lanes);
    const unsigned daemon = number < slabs->device_count ? 0 : number + 1 - slabs->device_count;
    if (!number || (!daemon && whole->kind == RP_JOB_IN_MEMORY))
        return slabs->sequence.starter->start(slabs->sequence.starter, &lane->sequel.arguments, whole->kept,
                                              error);

    if (!lane->session && !(lane->session = rp_worker_session_open(&whole->session->channel, daemon))) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    rowpipe_job *job = rp_job_create(lane->session, &lane->sequel.arguments, whole->kept, error);
    if (job) {
        job->exchange.retries = RP_RETRIES; /* another lane will do better */
        rp_deadline_start(job);
        rp_exchange_start(&job->exchange);
    }
    return job;
}

/* A stream's lanes stay close together, since each slab ahead of its turn is held in memory. */
static bool take_slab(struct slabs *slabs, struct lane *lane)
{
    if (lane->job || slabs->sequence.error.code != RP_OK ||
        (lane->has_dropped_out && (lane != slabs->lanes || slabs->running)))
        return false;
    const uint64_t end = slabs->sequence.whole->kind == RP_JOB_STREAM
                             ? rp_min(slabs->retired + slabs->lane_count, slabs->count)
                             : slabs->count;
    for (lane->slab = slabs->retired; lane->slab < end && slabs->each[lane->slab].state != SLAB_WAITING;)
        lane->slab++;
    if (lane->slab == end)
        return false;
    struct rp_error error;
    if (!describe_slab(slabs, lane, &error) || !(lane->job = start_job(slabs, lane, &error))) {
        rp_sequence_fail(&slabs->sequence, &error);
        return true;
    }
    slabs->each[lane->slab].state = SLAB_RUNNING;
    slabs->running++;
    return true;
}

static void take_success(struct slabs *slabs, struct lane *lane)
{
    struct rp_client_result *result = slabs->sequence.whole->result;
    const rowpipe_result *made = &lane->job->result->exported;
    struct rp_error error;
    if (!has_planned_size(lane, made))
        rp_sequence_fail(&slabs->sequence, &misfit);
    else if (!rp_result_add_notes(result, made->notes, made->note_count, &error) ||
             !rp_name_device(&result->device, made->device, &error))
        rp_sequence_fail(&slabs->sequence, &error);
    else
        result->exported.device = result->device;
    rp_timings_add(&result->exported.timings, &made->timings);
    slabs->each[lane->slab].state = SLAB_MADE;
    slabs->lanes->has_dropped_out = false; /* it may only have lacked the room that this slab had */
}

static bool review_job(struct slabs *slabs, struct lane *lane)
{
    rowpipe_job *job = lane->job;
    if (!job)
        return false;
    if (job->exchange.phase != RP_IDLE) {
        const bool cancels = slabs->sequence.error.code != RP_OK && !job->cancelled;
        if (cancels)
            rp_job_cancel(job);
        return cancels;
    }
    slabs->running--;
    const struct rp_error *error = &job->exchange.error;
    if (error->code == RP_OK) {
        take_success(slabs, lane);
    } else if (job->failed || error->code == RP_EXPIRED || (lane == slabs->lanes && !slabs->running)) {
        rp_sequence_fail(&slabs->sequence, error);
    } else {
        slabs->each[lane->slab].state = SLAB_WAITING;
        lane->has_dropped_out = true;
    }
    rp_job_destroy(job);
    lane->job = NULL;
    return true;
}

/* The connection's wait watches only its own socket, so these are polled: at once again, if one was ready. */
static void serve_own_sockets(struct slabs *slabs)
{
    slabs->sequence.due_ns = UINT64_MAX;
    for (struct lane *lane = slabs->lanes; lane < slabs->lanes + slabs->lane_count; lane++) {
        if (!lane->session || !lane->job)
            continue;
        const int events = rp_session_await(lane->session, -1, 0);
        rp_session_handle(lane->session, events < 0 ? 0 : events);
        slabs->sequence.due_ns = rp_min(slabs->sequence.due_ns, rp_now_ns() + (events ? 0 : POLL_NS));
    }
}

static bool advance(struct rp_sequence *sequence)
{
    struct slabs *slabs = slabs_of(sequence);
    bool has_changed = false;
    serve_own_sockets(slabs);
    for (unsigned i = 0; i < slabs->lane_count; i++)
        has_changed |= review_job(slabs, &slabs->lanes[i]);
    if (sequence->error.code == RP_OK)
        retire_made(slabs);
    for (unsigned i = 0; i < slabs->lane_count; i++)
        has_changed |= take_slab(slabs, &slabs->lanes[i]);
    sequence->is_over = !slabs->running;
    return has_changed;
}

static void destroy(struct rp_sequence *sequence)
{
    struct slabs *slabs = slabs_of(sequence);
    for (unsigned i = 0; i < slabs->lane_count; i++)
        rp_worker_session_close(slabs->lanes[i].session);
    for (uint64_t i = 0; i < slabs->count; i++)
        free(slabs->each[i].held.data);
    free(slabs->each);
    free(slabs);
}

struct rp_sequence *rp_slabs_create(const rowpipe_job *whole)
{
    static const struct rp_sequence_type type = {advance, destroy};
    const Rowpipe__Acceptance *acceptance = whole->result->acceptance->acceptance;
    const bool has_one_lane =
        whole->options.gpu || (whole->kind == RP_JOB_STREAM && !whole->stream.rereadable);
    const unsigned devices = has_one_lane
                                 ? 1
                                 : (unsigned)rp_min(rp_max(acceptance->slab_devices, 1), MOST_DEVICE_LANES),
                   lanes = has_one_lane ? 1 : devices + (unsigned)whole->session->channel.endpoints.count - 1;
    const uint64_t slices = acceptance->result->stacked,
                   count =
                       rp_min(rp_round_up(rp_divide_up(slices, acceptance->fitting_slices), lanes), slices);
    struct slabs *slabs = calloc(1, sizeof *slabs + lanes * sizeof *slabs->lanes);
    if (!slabs || !(slabs->each = calloc(count, sizeof *slabs->each))) {
        free(slabs);
        return NULL;
    }
    slabs->sequence.type = &type;
    slabs->slices = slices;
    slabs->count = count;
    slabs->device_count = devices;
    slabs->lane_count = lanes;
    return &slabs->sequence;
}
