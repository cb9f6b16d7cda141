#include "daemon/engine/chunk.h"

#include <stdlib.h>

#include "daemon/engine/across.h"
#include "daemon/engine/region.h"
#include "daemon/engine/sizing.h"

/* A client's slots may take one part in this many of the pool, or else one slot of any size. */
#define SHARES 8

#define PART_ALIGNMENT 256

static void finish(struct rp_job_chunk *chunk)
{
    chunk->stage = RP_FINISHED;
    rp_job_chunk_finished(chunk->job, chunk);
}

static void device_finished(struct rp_letter *letter)
{
    struct rp_job_chunk *chunk = RP_CONTAINER(letter, struct rp_job_chunk, letter);
    struct rp_client *client = chunk->client;
    finish(chunk);
    client->front->wake(client);
}

static struct rp_view slot_view(const struct rp_job_chunk *chunk, uint64_t offset, struct rp_span span)
{
    span.packed = true;
    return (struct rp_view){chunk->slot.data + offset, span, chunk->client->engine->pool_pinned};
}

static struct rp_view ring_view(const struct rp_ring *ring, uint64_t offset, struct rp_span span)
{
    span.packed = true;
    return (struct rp_view){ring->data + offset, span, ring->region->pinned};
}

static struct rp_view side_view(const struct rp_job_chunk *chunk, const struct rp_side *side, uint64_t offset,
                                struct rp_halo halo)
{
    const struct rp_span span = {side->length, chunk->job->inner, chunk->first_row - halo.before,
                                 halo.before + chunk->rows + halo.after, false};
    if (side->region)
        return (struct rp_view){side->data, span, side->region->pinned, side->region->device != NULL};
    return chunk->job->ring.region ? ring_view(&chunk->job->ring, offset, span)
                                   : slot_view(chunk, offset, span);
}

static bool saves_halo(const struct rp_job_chunk *chunk)
{
    return chunk->job->in_place && rp_chunk_rows_read(chunk) > chunk->rows;
}

static void describe(struct rp_job_chunk *chunk, struct rp_chunk *work)
{
    const struct rp_job *job = chunk->job;
    const struct rp_side *input = &job->sources[0];
    const struct rp_halo none = {0}, halo = chunk->halo;
    *work = (struct rp_chunk){
        .first = chunk->first_row,
        .count = chunk->rows,
        .input = side_view(chunk, input, chunk->offsets[0], saves_halo(chunk) ? none : halo),
        .result = rp_job_plan(job)->total
                      ? slot_view(chunk, chunk->result_offset, (struct rp_span){job->result.length, 1, 0, 1})
                      : side_view(chunk, &job->result, chunk->result_offset, none),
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
        if (operand->source)
            chunk->operands[operand->index].streamed =
                side_view(chunk, &job->sources[operand->source], chunk->offsets[operand->source], halo);
    }
}

static void give_operands(struct rp_ticket *ticket)
{
    struct rp_job_chunk *chunk = RP_CONTAINER(ticket, struct rp_job_chunk, ticket);
    const struct rp_job *job = chunk->job;
    for (const struct rp_job_operand *operand = job->operands; operand < job->operands + job->operand_count;
         operand++)
        if (operand->shared)
            chunk->operands[operand->index].shared = operand->wait.values[ticket->device];
}

/* Chunks leave in row order, so a slow one stops the rest once they fill the job's window, or its client's
 * share of the pool. Half of either is left for those before it. */
static void look_ahead(struct rp_job_chunk *chunk)
{
    const struct rp_engine *engine = chunk->client->engine;
    uint64_t in_hand = rp_chunk_window(engine);
    if (chunk->slot.size)
        in_hand = rp_min(in_hand, engine->pool.size / SHARES / chunk->slot.size);
    const uint64_t left = (chunk->job->end_row - chunk->first_row + chunk->rows / 2) / chunk->rows;
    chunk->ticket.ahead = rp_min(left, in_hand / 2 + 1);
    chunk->ticket.early = chunk->first_row == chunk->job->first_row || left > chunk->ticket.ahead;
}

static void run(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    chunk->stage = RP_SCHEDULED;
    chunk->letter.deliver = device_finished;
    chunk->scheduled_ns = rp_now_ns();
    if (!chunk->rows) {
        chunk->ticket.chunk.error.code = RP_OK;
        chunk->ticket.started_ns = chunk->scheduled_ns; /* so it cannot be withdrawn */
        rp_post(&chunk->letter);
        return;
    }
    if (chunk->job->in_place)
        rp_save_halo(chunk);
    chunk->job->spent = chunk->job->in_place;
    describe(chunk, &chunk->ticket.chunk);
    chunk->ticket.route = &chunk->job->route;
    look_ahead(chunk);
    chunk->ticket.equip = chunk->job->operand_count ? give_operands : NULL;
    rp_scheduler_submit(&client->engine->scheduler, &client->queue, &chunk->ticket, &chunk->letter);
}

void rp_chunk_resubmit(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    chunk->stage = RP_SCHEDULED;
    rp_scheduler_submit(&client->engine->scheduler, &client->queue, &chunk->ticket, &chunk->letter);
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
    for (; chunk && chunk->stage == RP_HELD; chunk = chunk_at(job, chunk->link.next))
        run(chunk);
}

static void use_slot(struct rp_job_chunk *chunk)
{
    chunk->has_slot = true;
    chunk->with_front_ns = rp_now_ns();
    if (chunk->job->framed && !chunk->job->ring.region && chunk->rows)
        chunk->stage = RP_FILLING;
    else
        rp_chunk_release(chunk);
}

static void slot_granted(struct rp_letter *letter)
{
    struct rp_job_chunk *chunk = RP_CONTAINER(letter, struct rp_job_chunk, letter);
    struct rp_client *client = chunk->client;
    if (chunk->job->error.code == RP_OK) {
        use_slot(chunk);
    } else {
        chunk->has_slot = true;
        finish(chunk);
    }
    client->front->wake(client);
}

static void claim_within_share(struct rp_client *client)
{
    struct rp_pool *pool = &client->engine->pool;
    RP_LIST_EACH (link, &client->over_share) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct rp_job_chunk, share_link);
        if (client->claimed_bytes && client->claimed_bytes + chunk->slot.size > pool->size / SHARES)
            return;
        rp_list_remove(link);
        client->claimed_bytes += chunk->slot.size;
        chunk->stage = RP_CLAIMING;
        chunk->letter.deliver = slot_granted;
        if (rp_pool_take(pool, &chunk->slot, &chunk->letter))
            use_slot(chunk);
    }
}

struct rp_halo rp_halo_of(const struct rp_job *job, uint64_t first_row, uint64_t rows)
{
    const struct rp_halo halo = rows ? rp_job_plan(job)->halo : (struct rp_halo){0};
    return (struct rp_halo){rp_min(halo.before, first_row),
                            rp_min(halo.after, job->array_rows - first_row - rows)};
}

static void lay_out_slot(struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    uint64_t used = 0;
    for (size_t source = 0; source < job->source_count; source++) {
        uint64_t rows = job->sources[source].region ? 0 : rp_chunk_rows_read(chunk);
        if (source == 0 && saves_halo(chunk))
            rows = chunk->halo.before + chunk->halo.after;
        chunk->offsets[source] = used;
        used += rp_round_up(rows * job->sources[source].row_bytes, PART_ALIGNMENT);
    }
    chunk->result_offset = used;
    if (rp_job_plan(job)->total)
        chunk->result_bytes = job->carry_bytes;
    else if (!job->result.region)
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
        chunk->result_bytes = job->carry_bytes;
    else
        chunk->result_offset = *offsets;
    chunk->slot.size = rp_slot_size(chunk->result_bytes);
}

static struct rp_job_chunk *create(struct rp_job *job, uint64_t rows, struct rp_error *error)
{
    struct rp_client *client = job->client;
    struct rp_job_chunk *chunk = malloc(sizeof *chunk + job->operand_count * sizeof *chunk->operands);
    if (!chunk) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *chunk = (struct rp_job_chunk){
        .client = client,
        .job = job,
        .job_id = job->id,
        .first_row = job->next_row,
        .rows = rows,
        .halo = rp_halo_of(job, job->next_row, rows),
        .letter.mailbox = client->mailbox,
    };
    job->next_row += rows;
    job->chunk_count++;
    client->chunk_count++;
    rp_list_append(&job->chunks, &chunk->link);
    return chunk;
}

/* It claims room for its input and its result at once, so it never waits for memory while holding some. */
static void claim_slot(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    if (chunk->slot.size) {
        rp_list_append(&client->over_share, &chunk->share_link);
        claim_within_share(client);
    } else {
        rp_chunk_release(chunk);
    }
}

struct rp_job_chunk *rp_chunk_cut(struct rp_job *job, uint64_t rows, struct rp_error *error)
{
    struct rp_job_chunk *chunk = create(job, rows, error);
    if (chunk) {
        lay_out_slot(chunk);
        claim_slot(chunk);
    }
    return chunk;
}

struct rp_job_chunk *rp_chunk_cut_from_ring(struct rp_job *job, uint64_t rows, const uint64_t *offsets,
                                            struct rp_error *error)
{
    struct rp_job_chunk *chunk = create(job, rows, error);
    if (chunk) {
        lay_out_in_ring(chunk, offsets);
        claim_slot(chunk);
    }
    return chunk;
}

void rp_chunk_abandon(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    if (chunk->stage == RP_OVER_SHARE) {
        rp_list_remove(&chunk->share_link);
    } else if (chunk->stage == RP_CLAIMING) {
        if (!rp_pool_withdraw(&client->engine->pool, &chunk->slot))
            return;
        client->claimed_bytes -= chunk->slot.size;
    } else if (chunk->stage == RP_SCHEDULED) {
        if (!rp_scheduler_withdraw(&client->engine->scheduler, &client->queue, &chunk->ticket))
            return;
    }
    chunk->stage = RP_FINISHED;
}

void rp_chunk_free(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    if (chunk->has_slot) {
        rp_pool_give(&client->engine->pool, &chunk->slot);
        client->claimed_bytes -= chunk->slot.size;
    }
    free(chunk);
    client->chunk_count--;
    claim_within_share(client);
}
