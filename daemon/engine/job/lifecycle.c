#include "daemon/engine/job/lifecycle.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/base/log.h"
#include "daemon/engine/client/region.h"
#include "daemon/engine/job/accounting.h"
#include "daemon/engine/job/admission.h"
#include "daemon/engine/job/gathering.h"
#include "daemon/engine/job/sizing.h"
#include "daemon/engine/job/total.h"

static void begin_rest(struct rp_job *job, struct rp_job_chunk *last);
static void advance_gathering(struct rp_job *job);
static void update_stores(struct rp_job *job, bool is_ending);

/* Call it only between frames. */
static void update_wants_input(struct rp_job *job)
{
    const bool wants = rp_job_operand_due(job) || (job->framed && job->next_row < job->end_row);
    job->client->jobs_wanting_input += (uint64_t)wants - job->wants_input;
    job->wants_input = wants;
}

static void abandon(struct rp_job *job, const struct rp_error *cause)
{
    if (rp_job_failed(job))
        return;
    job->error = *cause;
    rp_engine_check_devices(job->client->engine, &job->error);
    job->next_row = job->end_row;
    struct rp_client *client = job->client;
    if (client->intake.job == job) {
        client->intake = (struct rp_intake){0};
        if (client->frontend->intake_closed)
            client->frontend->intake_closed(client);
    }
    update_wants_input(job);
    RP_LIST_EACH (link, &job->chunks)
        rp_chunk_abandon(RP_CONTAINER(link, struct rp_job_chunk, link));
    RP_LIST_EACH (link, &job->gathering.folds)
        rp_chunk_abandon(RP_CONTAINER(link, struct rp_job_chunk, link));
}

static void cut(struct rp_job *job, uint64_t rows)
{
    struct rp_error error;
    if (!rp_job_add_chunk(job, rows, NULL, &error))
        abandon(job, &error);
}

/* Rows in regions need no frames, so the job makes their chunks itself: enough to keep the devices busy while
 * this thread sleeps. It makes none while an operand is due, since the client could then hold their slots for
 * as long as it liked. */
static void cut_ahead(struct rp_job *job)
{
    const uint64_t window = rp_chunk_window(job->client->engine);
    while (!job->framed && !job->wants_input && job->next_row < job->end_row && job->chunk_count < window)
        cut(job, rp_next_chunk_rows(job));
    if (job->needs_empty_chunk && !job->wants_input && !rp_job_failed(job)) {
        job->needs_empty_chunk = false;
        cut(job, 0);
    }
}

/* A chunk with nothing to send frees its slot at once. So a job that has run in place holds no slot, and
 * cannot be evicted and told to retry after it has succeeded. */
static void deliver_result(struct rp_job *job, struct rp_job_chunk *chunk)
{
    const bool empty = !chunk->result_bytes;
    chunk->peer_since_ns = rp_now_ns();
    job->client->frontend->result(job->client, job, chunk);
    if (empty)
        rp_chunk_free(chunk);
}

static bool ends_total(const struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    return rp_job_plan(job)->total && !job->in_rest && chunk->first_row + chunk->rows == job->end_row;
}

/* Takes a finished chunk's bytes to the job's total, and to the front end. */
static void collect(struct rp_job_work *work)
{
    struct rp_job_chunk *chunk = work->chunk;
    const struct rp_job *job = chunk->job;
    if (rp_job_plan(job)->total && !job->in_rest)
        rp_add_to_total(chunk);
    if (ends_total(chunk) && !job->rest)
        rp_place_total(chunk, &work->error);
    if (chunk->result_bytes && job->client->frontend->copy_result)
        job->client->frontend->copy_result(job->client, chunk);
}

/* False if that is slow, and has only begun. */
static bool collect_at_once(struct rp_job *job, struct rp_job_chunk *chunk)
{
    const bool copies = rp_job_plan(job)->total || job->client->frontend->copy_result;
    const bool is_slow = (copies && chunk->slot.overflows) ||
                         (ends_total(chunk) && !job->rest && rp_region_device(job->result.region));
    chunk->collected = true;
    job->collecting.run = collect;
    job->collecting.chunk = chunk;
    (is_slow ? rp_job_start_work : collect)(&job->collecting);
    return !is_slow;
}

/* Whether the front end hears of it. A chunk whose rows came in a frame is answered, even if it has no bytes.
 */
static bool is_delivered(const struct rp_job *job, const struct rp_job_chunk *chunk)
{
    if (rp_job_gathers(job))
        return chunk->result_bytes;
    return !job->result.region || (job->framed && chunk->rows);
}

/* Chunks finish in any order, and leave in row order. */
static void retire_chunks(struct rp_job *job)
{
    RP_LIST_EACH (link, &job->chunks) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct rp_job_chunk, link);
        if (chunk->stage != RP_FINISHED || job->works_running)
            return;
        if (!rp_job_failed(job) && !chunk->collected && !collect_at_once(job, chunk))
            return;
        if (!rp_job_failed(job) && job->rest && ends_total(chunk)) {
            begin_rest(job, chunk);
            return;
        }
        rp_list_remove(link);
        job->chunk_count--;
        if (!rp_job_failed(job) && rp_job_plan(job)->gathers)
            rp_record_added(job, chunk);
        if (!rp_job_failed(job) && is_delivered(job, chunk))
            deliver_result(job, chunk);
        else
            rp_chunk_free(chunk);
    }
}

static void end(struct rp_job *job)
{
    struct rp_client *client = job->client;
    rp_record_end(job);
    rp_log(job->error.code == RP_FAILED ? RP_ERROR : RP_DEBUG, "job %" PRIu64 " ended after %.3f ms: %s",
           job->serial, (double)job->timings.total_ns / 1e6,
           rp_job_failed(job) ? job->error.message : "done");

    rp_list_remove(&job->link);
    client->job_count--;
    client->frontend->ended(client, job);
    rp_job_release(job);
    free(job);
}

static void retire_folds(struct rp_job *job)
{
    RP_LIST_EACH (link, &job->gathering.folds) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct rp_job_chunk, link);
        if (chunk->stage == RP_FINISHED) {
            rp_list_remove(link);
            job->gathering.fold_count--;
            rp_chunk_free(chunk);
        }
    }
}

static bool has_work(const struct rp_job *job)
{
    return job->next_row < job->end_row || job->chunk_count || job->gathering.fold_count || job->awaited ||
           job->wants_input || job->gathering.reviewed;
}

/* Does all that the job can now do. Every event handler ends with it, and it may free the job. */
static void advance(struct rp_job *job)
{
    retire_chunks(job);
    retire_folds(job);
    if (rp_job_gathers(job) && !job->explain)
        advance_gathering(job);
    cut_ahead(job);
    if (rp_job_failed(job)) {
        retire_chunks(job);
        retire_folds(job);
    }
    if (has_work(job))
        return;
    /* A client that has the status may count on the room. */
    if (rp_stores_are_due(job, true))
        update_stores(job, true);
    else
        end(job);
}

void rp_job_fail(struct rp_job *job, const struct rp_error *cause)
{
    abandon(job, cause);
    advance(job);
}

static rp_device_set usable_devices(const struct rp_job *job)
{
    return job->route.allowed & ~job->excluded;
}

/* The job goes on without these devices, or fails for this cause if it has no other. */
static void exclude(struct rp_job *job, rp_device_set devices, const struct rp_error *cause)
{
    job->excluded |= devices;
    if (!usable_devices(job))
        abandon(job, cause);
}

static void await_program(struct rp_job *job)
{
    struct rp_cached_plan *part = job->in_rest ? job->rest : job->cached;
    job->prepared.devices = usable_devices(job);
    job->awaited += !rp_cache_prepare(part, rp_chunk_rows(job->client->engine, part), &job->prepared);
}

/* Submits the waiting chunks, unless the job still awaits something. The only program so far may be an
 * excluded device's, so the route is narrowed only once another device has one. */
static void resume(struct rp_job *job)
{
    if (!rp_job_failed(job) && !job->awaited && job->prepared.devices & job->excluded)
        await_program(job);
    if (rp_job_failed(job) || job->awaited)
        return;
    job->route.allowed = usable_devices(job);
    RP_LIST_EACH (link, &job->chunks) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct rp_job_chunk, link);
        if (chunk->stage == RP_DECLINED)
            rp_chunk_resubmit(chunk);
        else if (chunk->stage == RP_HELD)
            rp_chunk_release(chunk);
    }
}

/* The job's other chunks are gone, so its route may change. The last one runs again, and keeps its slot. */
static void begin_rest(struct rp_job *job, struct rp_job_chunk *last)
{
    job->in_rest = true;
    job->route = rp_cache_route(job->rest, usable_devices(job), 1, false);
    last->stage = RP_HELD;
    last->collected = false;
    await_program(job);
    resume(job);
}

static void find_another_device(struct rp_job *job, struct rp_job_chunk *chunk)
{
    const struct rp_error *refusal = &chunk->submission.chunk.error;
    const unsigned device = chunk->submission.device;
    const bool newly_excluded = !rp_set_has(job->excluded, device);
    chunk->stage = RP_DECLINED;
    exclude(job, rp_only_device(device), refusal);
    if (newly_excluded && !rp_job_failed(job))
        rp_log(RP_WARNING, "%s cannot take part in a job: %s",
               job->client->engine->devices->each[device]->name, refusal->message);
    resume(job);
}

static void chunk_finished(struct rp_job *job, struct rp_job_chunk *chunk)
{
    const enum rp_code code = chunk->submission.chunk.error.code;
    if ((code == RP_LIMIT || code == RP_BUSY) && !rp_job_failed(job) && !rp_job_gathers(job))
        find_another_device(job, chunk);
    else if (code != RP_OK)
        abandon(job, &chunk->submission.chunk.error);
    else if (chunk->submission.chunk.count)
        rp_record_run(job, chunk);
    advance(job);
}

static void on_chunk_message(struct rp_message *message)
{
    struct rp_job_chunk *chunk = RP_CONTAINER(message, struct rp_job_chunk, message);
    struct rp_client *client = chunk->client;
    rp_chunk_resume(chunk);
    if (chunk->stage == RP_FINISHED)
        chunk_finished(chunk->job, chunk);
    client->frontend->wake(client);
}

struct rp_job_chunk *rp_job_add_chunk(struct rp_job *job, uint64_t rows, const uint64_t *ring_offsets,
                                      struct rp_error *error)
{
    return rp_chunk_cut(job, rows, ring_offsets, on_chunk_message, error);
}

/* A program, an operand or a work is ready, or else `failure` tells why not. */
static void arrived(struct rp_job *job, const struct rp_error *failure)
{
    struct rp_client *client = job->client;
    job->awaited--;
    if (failure)
        abandon(job, failure);
    resume(job);
    advance(job);
    client->frontend->wake(client);
}

static void stores_updated(uv_work_t *work, int status)
{
    struct rp_job *job = RP_CONTAINER(work, struct rp_job, gathering.work);
    arrived(job, rp_stores_updated(job));
}

static void update_stores(struct rp_job *job, bool is_ending)
{
    job->awaited++;
    rp_stores_update(job, is_ending, stores_updated);
}

static void review_done(uv_work_t *work, int status)
{
    struct rp_job *job = RP_CONTAINER(work, struct rp_job, gathering.review);
    struct rp_client *client = job->client;
    job->gathering.reviewed = NULL;
    advance(job);
    client->frontend->wake(client);
}

/* The job has no chunks, so all that describes its rows may change. */
static void begin_emitting(struct rp_job *job)
{
    const rp_device_set device = job->route.allowed;
    rp_review_start(job, review_done);
    rp_job_enter_part(job, job->part + 1);
    job->next_row = 0;
    job->end_row = job->array_rows = rp_form_items(&rp_job_plan(job)->input);
    job->inner = 1;
    job->framed = false;
    job->gathering.added = job->gathering.batch = 0;
    rp_size_chunks(job, device, 0);
    job->route = rp_cache_route(job->cached, device, job->chunk_rows, false);
    await_program(job);
}

static void advance_gathering(struct rp_job *job)
{
    if (rp_job_failed(job) || job->gathering.is_ending)
        return;
    if (rp_job_plan(job)->gathers) {
        struct rp_error error;
        if (rp_retire_batches(job))
            resume(job);
        for (uint64_t units; !rp_job_failed(job) && (units = rp_next_fold_units(job));)
            if (!rp_chunk_cut_fold(job, units, on_chunk_message, &error))
                abandon(job, &error);
        if (rp_has_folded_all(job))
            begin_emitting(job);
    }
    if (!rp_job_failed(job) && !job->awaited && !job->gathering.reviewed && !rp_job_operand_due(job) &&
        rp_stores_are_due(job, false))
        update_stores(job, false);
}

static void program_prepared(struct rp_message *message)
{
    struct rp_job *job = RP_CONTAINER(message, struct rp_job, prepared.message);
    arrived(job, job->prepared.error.code == RP_OK ? NULL : &job->prepared.error);
}

static void operand_copied(struct rp_message *message)
{
    struct rp_job_operand *operand = RP_CONTAINER(message, struct rp_job_operand, wait.message);
    exclude(operand->job, operand->wait.lacking, &operand->wait.error);
    arrived(operand->job, NULL);
}

static void run_work(uv_work_t *request)
{
    struct rp_job_work *work = RP_CONTAINER(request, struct rp_job_work, request);
    work->run(work);
}

static void work_done(uv_work_t *request, int status)
{
    struct rp_job_work *work = RP_CONTAINER(request, struct rp_job_work, request);
    struct rp_job *job = work->chunk->job;
    job->works_running--;
    if (work->finish && !rp_job_failed(job))
        work->finish(work);
    arrived(job, work->error.code == RP_OK ? NULL : &work->error);
}

void rp_job_start_work(struct rp_job_work *work)
{
    struct rp_job *job = work->chunk->job;
    job->awaited++;
    job->works_running++;
    work->error.code = RP_OK;
    uv_queue_work(job->client->mailbox->async.loop, &work->request, run_work, work_done);
}

static void await_operand(struct rp_job_operand *operand)
{
    struct rp_job *job = operand->job;
    operand->wait.message = (struct rp_message){.mailbox = job->client->mailbox, .deliver = operand_copied};
    job->awaited += !rp_operand_ready(operand->shared, rp_copy_kind_for(rp_job_plan(job), operand->index),
                                      &operand->wait);
}

void rp_job_operand_came(struct rp_job_operand *operand)
{
    operand->frame_due = false;
    update_wants_input(operand->job);
    await_operand(operand);
}

void rp_job_rows_came(struct rp_job_chunk *chunk)
{
    update_wants_input(chunk->job);
    if (chunk->stage == RP_FILLING) /* a chunk in a ring has been released already */
        rp_chunk_release(chunk);
}

static void start(struct rp_job *job)
{
    update_wants_input(job);
    for (size_t i = 0; i < job->operand_count; i++)
        if (job->operands[i].shared && !job->operands[i].frame_due)
            await_operand(&job->operands[i]);

    job->prepared.message = (struct rp_message){.mailbox = job->client->mailbox, .deliver = program_prepared};
    await_program(job);
}

enum rp_opening rp_job_open(struct rp_client *client, const struct rp_job_request *request,
                            struct rp_error *error)
{
    struct rp_job *job = malloc(sizeof *job);
    if (!job) {
        (void)rp_out_of_memory(error);
        return RP_JOB_REFUSED;
    }
    *job =
        (struct rp_job){.id = request->id, .client = client, .error.code = RP_OK, .opened_ns = rp_now_ns()};
    if (!rp_job_admit(job, request, error)) {
        client->engine->counters.jobs_by_code[error->code]++;
        const enum rp_opening refusal = job->gathering.awaits_room ? RP_JOB_AWAITS_ROOM : RP_JOB_REFUSED;
        rp_job_release(job);
        free(job);
        return refusal;
    }

    job->serial = ++client->engine->counters.jobs_opened;
    client->engine->counters.jobs_running++;
    job->deadline_ns =
        request->deadline_ms ? job->opened_ns + request->deadline_ms * RP_NS_PER_MS : UINT64_MAX;
    client->next_deadline_ns = rp_min(client->next_deadline_ns, job->deadline_ns);
    rp_list_init(&job->chunks);
    rp_list_init(&job->gathering.folds);
    job->gathering.cost = rp_job_gathers(job) ? rp_job_cost(job) : 0;
    rp_list_append(&client->jobs, &job->link);
    client->job_count++;
    client->frontend->accepted(client, job);

    /* The acceptance has `row_order_matters`, which tells the client to send this job again in C order. */
    const bool misordered =
        request->fortran && job->row_order_matters && rp_item_orders_differ(&job->shape, job->axes);
    if (rp_job_failed(job)) {
        job->next_row = job->end_row;
    } else if (job->next_row == job->end_row) {
        job->needs_empty_chunk = rp_job_plan(job)->total && !job->explain;
        if (job->needs_empty_chunk && job->rest)
            start(job);
    } else if (misordered) {
        abandon(job,
                &(struct rp_error){RP_INVALID,
                                   "the order of rows matters to this chain, so send the array in C order"});
    } else {
        start(job);
    }
    advance(job);
    return RP_JOB_OPENED;
}
