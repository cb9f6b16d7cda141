#include "daemon/engine/job/chunk.h"

#include <stdlib.h>

#include "daemon/engine/client/region.h"
#include "daemon/engine/job/gathering.h"
#include "daemon/engine/job/sizing.h"

/* A client's slots may take 1 / SHARES of the arena and of the overflow, or else one slot of any size. */
#define SHARES 8

#define PART_ALIGNMENT 256

static struct rp_view slot_view(const struct rp_job_chunk *chunk, uint64_t offset, struct rp_span span)
{
    span.packed = true;
    return (struct rp_view){chunk->slot.data + offset, span,
                            chunk->client->engine->pool_pinned && !chunk->slot.overflows};
}

static struct rp_view ring_view(const struct rp_ring *ring, uint64_t offset, struct rp_span span)
{
    span.packed = true;
    return (struct rp_view){ring->data + offset, span, ring->region->pinned};
}

/* What a step emits never lies there. */
static bool uses_ring(const struct rp_job *job)
{
    return job->ring.region && !job->part;
}

static struct rp_view array_view(const struct rp_job_chunk *chunk, const struct rp_job_array *array,
                                 uint64_t offset, struct rp_halo halo)
{
    const struct rp_span span = {array->length, chunk->job->inner, chunk->first_row - halo.before,
                                 halo.before + chunk->rows + halo.after, false};
    if (array->region)
        return (struct rp_view){array->data, span, array->region->pinned, array->region->device != NULL};
    return uses_ring(chunk->job) ? ring_view(&chunk->job->ring, offset, span)
                                 : slot_view(chunk, offset, span);
}

static struct rp_span one_row(uint64_t length)
{
    return (struct rp_span){length, 1, 0, 1, true};
}

static bool saves_halo(const struct rp_job_chunk *chunk)
{
    return chunk->job->in_place && rp_chunk_rows_read(chunk) > chunk->rows;
}

/* Items that a step emits lie nowhere yet, but their span tells how much of the halo there is. */
static struct rp_view input_view(const struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    if (job->part)
        return (struct rp_view){.span = {rp_job_plan(job)->load.length, 1,
                                         chunk->first_row - chunk->halo.before, rp_chunk_rows_read(chunk),
                                         true}};
    return array_view(chunk, &job->sources[0], chunk->offsets[0],
                      saves_halo(chunk) ? (struct rp_halo){0} : chunk->halo);
}

static struct rp_view result_view(const struct rp_job_chunk *chunk)
{
    const struct rp_plan *plan = rp_job_plan(chunk->job);
    if (plan->gathers)
        return (struct rp_view){.span.inner = 1};
    if (plan->total)
        return slot_view(chunk, chunk->result_offset, one_row(rp_form_samples(&plan->result)));
    return array_view(chunk, &chunk->job->result, chunk->result_offset, (struct rp_halo){0});
}

static void describe(struct rp_job_chunk *chunk, struct rp_chunk *work)
{
    const struct rp_job *job = chunk->job;
    const struct rp_job_array *input = &job->sources[0];
    const struct rp_halo halo = chunk->halo;
    *work = (struct rp_chunk){
        .first = chunk->first_row,
        .count = chunk->rows,
        .input = input_view(chunk),
        .result = result_view(chunk),
        .store = job->gathering.stores[job->part],
        .source = job->part ? job->gathering.stores[job->part - 1] : NULL,
        .operands = chunk->operands,
    };
    if (saves_halo(chunk)) {
        work->before = slot_view(chunk, chunk->offsets[0],
                                 (struct rp_span){input->length, 1, work->first - halo.before, halo.before});
        work->after = slot_view(chunk, chunk->offsets[0] + halo.before * input->row_bytes,
                                (struct rp_span){input->length, 1, work->first + work->count, halo.after});
    }
    for (size_t i = 0; i < job->operand_count; i++) {
        const struct rp_job_operand *operand = &job->operands[i];
        chunk->operands[operand->index] = (struct rp_chunk_operand){0};
        if (operand->source && !job->part)
            chunk->operands[operand->index].streamed =
                array_view(chunk, &job->sources[operand->source], chunk->offsets[operand->source], halo);
    }
}

/* The rest reads the job's total, and writes its result. */
static void describe_rest(struct rp_job_chunk *chunk, struct rp_chunk *work)
{
    const struct rp_job *job = chunk->job;
    const struct rp_region *region = job->result.region;
    const struct rp_span result = one_row(job->result.length);
    *work = (struct rp_chunk){
        .count = 1,
        .input = {job->carry, one_row(job->rest->plan->load.length)},
        .result = region ? (struct rp_view){job->result.data, result, region->pinned, region->device != NULL}
                         : slot_view(chunk, chunk->result_offset, result),
        .operands = chunk->operands,
    };
    for (size_t i = 0; i < job->operand_count; i++)
        chunk->operands[i] = (struct rp_chunk_operand){0};
    chunk->result_bytes = region ? 0 : job->result.row_bytes;
    chunk->submission.ahead = 1;
    chunk->submission.early = true;
}

static void bind_operands(struct rp_submission *submission)
{
    struct rp_job_chunk *chunk = RP_CONTAINER(submission, struct rp_job_chunk, submission);
    const struct rp_job *job = chunk->job;
    for (const struct rp_job_operand *operand = job->operands; operand < job->operands + job->operand_count;
         operand++)
        if (operand->shared)
            chunk->operands[operand->index].shared = operand->wait.values[submission->device];
}

static struct rp_share *share_of(const struct rp_job_chunk *chunk)
{
    return chunk->slot.overflows ? &chunk->client->overflow_share : &chunk->client->arena_share;
}

static uint64_t share_bytes(const struct rp_job_chunk *chunk)
{
    const struct rp_pool *pool = &chunk->client->engine->pool;
    return (chunk->slot.overflows ? pool->overflow.size : pool->size) / SHARES;
}

/* Tells the scheduler how many chunks could overlap this one. Results leave in row order, so a slow chunk
 * blocks the rest once they fill the job's window or its client's share of the pool. Half of that is allowed
 * for earlier chunks. */
static void look_ahead(struct rp_job_chunk *chunk)
{
    const struct rp_engine *engine = chunk->client->engine;
    uint64_t in_flight = rp_chunk_window(engine);
    if (chunk->slot.size)
        in_flight = rp_min(in_flight, share_bytes(chunk) / chunk->slot.size);
    const uint64_t left = (chunk->job->end_row - chunk->first_row + chunk->rows / 2) / chunk->rows;
    chunk->submission.ahead = rp_min(left, in_flight / 2 + 1);
    chunk->submission.early = chunk->first_row == chunk->job->first_row || left > chunk->submission.ahead;
}

/* It comes back as if from a device, with the error that it has. */
static void skip_device(struct rp_job_chunk *chunk)
{
    chunk->stage = RP_SCHEDULED;
    chunk->submission.started_ns = rp_now_ns(); /* so it cannot be withdrawn */
    rp_post(&chunk->message);
}

static void submit(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    chunk->stage = RP_SCHEDULED;
    chunk->submission.route = &chunk->job->route;
    chunk->submission.device_chosen = chunk->job->operand_count ? bind_operands : NULL;
    rp_scheduler_submit(&client->engine->scheduler, &client->queue, &chunk->submission, &chunk->message);
}

static void run(struct rp_job_chunk *chunk)
{
    chunk->scheduled_ns = rp_now_ns();
    if (!chunk->rows && !chunk->job->in_rest) {
        chunk->submission.chunk.error.code = RP_OK;
        skip_device(chunk);
        return;
    }
    if (chunk->job->in_place)
        rp_save_halo(chunk->job, chunk->first_row, chunk->rows, &chunk->slot);
    chunk->job->spent = chunk->job->in_place;
    if (chunk->job->in_rest) {
        describe_rest(chunk, &chunk->submission.chunk);
    } else {
        describe(chunk, &chunk->submission.chunk);
        look_ahead(chunk);
    }
    submit(chunk);
}

void rp_chunk_resubmit(struct rp_job_chunk *chunk)
{
    submit(chunk);
}

static struct rp_job_chunk *chunk_at(struct rp_job *job, struct rp_link *link)
{
    return link == &job->chunks ? NULL : RP_CONTAINER(link, struct rp_job_chunk, link);
}

void rp_chunk_release(struct rp_job_chunk *chunk)
{
    struct rp_job *job = chunk->job;
    const struct rp_job_chunk *earlier = chunk_at(job, chunk->link.previous);
    chunk->stage = RP_HELD;
    if (job->awaited || (earlier && earlier->stage < RP_SCHEDULED))
        return;
    for (; chunk && chunk->stage == RP_HELD && rp_may_add_up_to(job, chunk->first_row + chunk->rows);
         chunk = chunk_at(job, chunk->link.next))
        run(chunk);
}

static void use_slot(struct rp_job_chunk *chunk)
{
    chunk->has_slot = true;
    chunk->peer_since_ns = rp_now_ns();
    if (!rp_slot_map(&chunk->slot, &chunk->submission.chunk.error))
        skip_device(chunk);
    else if (chunk->job->framed && !chunk->job->ring.region && chunk->rows)
        chunk->stage = RP_FILLING;
    else
        rp_chunk_release(chunk);
}

bool rp_chunk_note_moved(struct rp_job_chunk *chunk, uint64_t bytes)
{
    if (!chunk->slot.overflows || (chunk->moved_bytes += bytes) < RP_STALL_PROGRESS_BYTES)
        return false;
    chunk->moved_bytes = 0;
    chunk->peer_since_ns = rp_now_ns();
    return true;
}

void rp_chunk_resume(struct rp_job_chunk *chunk)
{
    if (chunk->stage == RP_CLAIMING && !rp_job_failed(chunk->job)) {
        use_slot(chunk);
        return;
    }
    chunk->has_slot |= chunk->stage == RP_CLAIMING;
    chunk->stage = RP_FINISHED;
}

static void claim_within_share(struct rp_share *share)
{
    RP_LIST_EACH (link, &share->waiting) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct rp_job_chunk, share_link);
        if (share->claimed_bytes && share->claimed_bytes + chunk->slot.size > share_bytes(chunk))
            return;
        rp_list_remove(link);
        share->claimed_bytes += chunk->slot.size;
        chunk->stage = RP_CLAIMING;
        if (rp_pool_take(&chunk->client->engine->pool, &chunk->slot, &chunk->message))
            use_slot(chunk);
    }
}

/* A chunk's sums. In the last one, the job's result then takes their place. */
static uint64_t room_under_total(const struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    const bool holds_result = chunk->first_row + chunk->rows == job->end_row && !job->result.region;
    return rp_max(job->carry_bytes, holds_result ? job->result.row_bytes : 0);
}

static void lay_out_slot(struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    uint64_t used = 0;
    for (size_t source = 0; source < rp_job_sources_read(job); source++) {
        uint64_t rows = job->sources[source].region ? 0 : rp_chunk_rows_read(chunk);
        if (source == 0 && saves_halo(chunk))
            rows = chunk->halo.before + chunk->halo.after;
        chunk->offsets[source] = used;
        used += rp_round_up(rows * job->sources[source].row_bytes, PART_ALIGNMENT);
    }
    chunk->result_offset = used;
    if (rp_job_plan(job)->total)
        chunk->result_bytes = room_under_total(chunk);
    else if (!job->result.region && !rp_job_plan(job)->gathers)
        chunk->result_bytes = chunk->rows * job->result.row_bytes;
    chunk->slot.size = rp_slot_size(used + chunk->result_bytes);
}

/* Only a total's sums need a slot. */
static void lay_out_in_ring(struct rp_job_chunk *chunk, const uint64_t *offsets)
{
    const struct rp_job *job = chunk->job;
    for (size_t source = 0; source < job->source_count; source++)
        if (!job->sources[source].region)
            chunk->offsets[source] = *offsets++;
    if (rp_job_plan(job)->total)
        chunk->result_bytes = room_under_total(chunk);
    else
        chunk->result_offset = *offsets;
    chunk->slot.size = rp_slot_size(chunk->result_bytes);
}

static struct rp_job_chunk *create(struct rp_job *job, void (*on_message)(struct rp_message *message),
                                   struct rp_error *error)
{
    struct rp_client *client = job->client;
    struct rp_job_chunk *chunk = calloc(1, sizeof *chunk + job->operand_count * sizeof *chunk->operands);
    if (!chunk) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    chunk->client = client;
    chunk->job = job;
    chunk->job_id = job->id;
    chunk->message = (struct rp_message){.mailbox = client->mailbox, .deliver = on_message};
    client->chunk_count++;
    return chunk;
}

/* It claims room for its input and its result at once, so it never waits for memory while holding some. */
static void claim_slot(struct rp_job_chunk *chunk)
{
    if (chunk->slot.size) {
        chunk->slot.overflows = rp_job_overflows(chunk->job);
        rp_list_append(&share_of(chunk)->waiting, &chunk->share_link);
        claim_within_share(share_of(chunk));
    } else {
        rp_chunk_release(chunk);
    }
}

struct rp_job_chunk *rp_chunk_cut(struct rp_job *job, uint64_t rows, const uint64_t *ring_offsets,
                                  void (*on_message)(struct rp_message *message), struct rp_error *error)
{
    struct rp_job_chunk *chunk = create(job, on_message, error);
    if (!chunk)
        return NULL;
    chunk->first_row = job->next_row;
    chunk->rows = rows;
    chunk->halo = rp_halo_of(job, job->next_row, rows);
    job->next_row += rows;
    job->chunk_count++;
    rp_list_append(&job->chunks, &chunk->link);
    if (ring_offsets)
        lay_out_in_ring(chunk, ring_offsets);
    else
        lay_out_slot(chunk);
    claim_slot(chunk);
    return chunk;
}

bool rp_chunk_cut_fold(struct rp_job *job, uint64_t units, void (*on_message)(struct rp_message *message),
                       struct rp_error *error)
{
    struct rp_gathering *gathering = &job->gathering;
    struct rp_job_chunk *chunk = create(job, on_message, error);
    if (!chunk)
        return false;
    chunk->submission.chunk = (struct rp_chunk){
        .first = gathering->next_unit,
        .count = units,
        .store = gathering->stores[job->part],
        .folds = true,
        .batch = gathering->batch,
        .operands = chunk->operands,
    };
    chunk->submission.ahead = 1;
    chunk->scheduled_ns = rp_now_ns();
    gathering->next_unit += units;
    gathering->fold_count++;
    rp_list_append(&gathering->folds, &chunk->link);
    submit(chunk);
    return true;
}

void rp_chunk_abandon(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    if (chunk->stage == RP_OVER_SHARE) {
        rp_list_remove(&chunk->share_link);
    } else if (chunk->stage == RP_CLAIMING) {
        if (!rp_pool_withdraw(&client->engine->pool, &chunk->slot))
            return;
        share_of(chunk)->claimed_bytes -= chunk->slot.size;
    } else if (chunk->stage == RP_SCHEDULED) {
        if (!rp_scheduler_withdraw(&client->engine->scheduler, &chunk->submission))
            return;
    }
    chunk->stage = RP_FINISHED;
}

void rp_chunk_free(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    struct rp_share *share = share_of(chunk);
    if (chunk->has_slot) {
        rp_pool_give(&client->engine->pool, &chunk->slot);
        share->claimed_bytes -= chunk->slot.size;
    }
    free(chunk);
    client->chunk_count--;
    claim_within_share(share);
}
