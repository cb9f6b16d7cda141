#include "daemon/engine/chunk.h"

#include <stdlib.h>

#include "daemon/engine/region.h"

/* A client's slots may take one part in this many of the pool, or else one slot of any size. */
#define SHARES 8

#define RESULT_ALIGNMENT 256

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

static struct rp_view view_of(const struct rp_job_chunk *chunk, const struct rp_side *side,
                              uint64_t slot_offset)
{
    return (struct rp_view){
        .data = side->region ? side->data : chunk->slot.data + slot_offset,
        .span = {side->length, chunk->job->inner, chunk->first_row, chunk->rows, .packed = !side->region},
        .pinned = side->region ? side->region->pinned : chunk->client->engine->pool_pinned,
    };
}

void rp_chunk_run(struct rp_job_chunk *chunk)
{
    const struct rp_job *job = chunk->job;
    struct rp_client *client = chunk->client;
    chunk->stage = job->preparing ? RP_HELD : RP_SCHEDULED;
    if (job->preparing)
        return;
    chunk->ticket.chunk.program = job->cached->program;
    chunk->ticket.chunk.input = view_of(chunk, &job->input, 0);
    chunk->ticket.chunk.result = view_of(chunk, &job->result, chunk->result_offset);
    chunk->letter.deliver = device_finished;
    chunk->scheduled_ns = rp_now_ns();
    rp_scheduler_submit(&client->engine->scheduler, &client->queue, &chunk->ticket, &chunk->letter);
}

static void use_slot(struct rp_job_chunk *chunk)
{
    chunk->has_slot = true;
    if (chunk->job->input.region)
        rp_chunk_run(chunk);
    else
        chunk->stage = RP_FILLING;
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

struct rp_job_chunk *rp_chunk_cut(struct rp_job *job, uint64_t rows)
{
    struct rp_client *client = job->client;
    struct rp_job_chunk *chunk = malloc(sizeof *chunk);
    if (!chunk)
        return NULL;
    *chunk = (struct rp_job_chunk){
        .client = client,
        .job = job,
        .first_row = job->next_row,
        .rows = rows,
        .result_offset = job->input.region ? 0 : rp_round_up(rows * job->input.row_bytes, RESULT_ALIGNMENT),
        .result_bytes = job->result.region ? 0 : rows * job->result.row_bytes,
        .letter.mailbox = client->mailbox,
    };
    job->next_row += rows;
    job->chunk_count++;
    rp_list_append(&job->chunks, &chunk->link);

    /* It claims room for its input and its result at once, so it never waits for memory while holding some.
     */
    chunk->slot.size = rp_slot_size(chunk->result_offset + chunk->result_bytes);
    if (chunk->slot.size) {
        rp_list_append(&client->over_share, &chunk->share_link);
        claim_within_share(client);
    } else {
        rp_chunk_run(chunk);
    }
    return chunk;
}

void rp_chunk_abandon(struct rp_job_chunk *chunk)
{
    struct rp_client *client = chunk->client;
    if (client->intake == chunk)
        client->intake = NULL;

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
    claim_within_share(client);
}
