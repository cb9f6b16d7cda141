#include "daemon/http/feed.h"

#include <string.h>

#include "daemon/engine/job/chunk.h"
#include "daemon/engine/job/intake.h"
#include "daemon/engine/job/lifecycle.h"

bool rp_feed_begin(struct rp_feed *feed, const struct rp_job *job, struct rp_error *error)
{
    const struct rp_part *input = &feed->parts->input;
    const struct rp_halo halo = rp_job_plan(job)->halo;
    feed->streams = !input->samples && job->inner == 1 && !rp_axes_lie_apart(job->axes) &&
                    feed->fortran == input->header.fortran;
    if (!feed->streams || halo.before + halo.after == 0)
        return true;
    feed->engine = job->client->engine;
    feed->overlap_room = (halo.before + halo.after) * job->sources[0].row_bytes;
    return (feed->overlap = rp_engine_allocate(feed->engine, feed->overlap_room, error));
}

void rp_feed_destroy(struct rp_feed *feed)
{
    rp_engine_free(feed->engine, feed->overlap, feed->overlap_room);
}

static const struct rp_part *part_of(const struct rp_feed *feed, const struct rp_job *job,
                                     const struct rp_job_operand *operand)
{
    return &feed->parts->operands[operand - job->operands];
}

static void announce(const struct rp_feed *feed, struct rp_job *job)
{
    const struct rp_job_operand *due = rp_job_operand_due(job);
    if (due) {
        rp_intake_operand(job, due->shared->name, part_of(feed, job, due)->sample_bytes);
        return;
    }
    const uint64_t rows = rp_min(job->chunk_rows, job->end_row - job->next_row);
    const struct rp_halo halo = rp_halo_of(job, job->next_row, rows);
    uint64_t row_bytes = 0;
    for (size_t source = 0; source < job->source_count; source++)
        row_bytes += job->sources[source].row_bytes;
    rp_intake_rows(job, job->next_row, rows, (halo.before + rows + halo.after) * row_bytes);
}

static void keep_overlap(struct rp_feed *feed, const struct rp_job *job, const uint8_t *end)
{
    const uint64_t before = rp_min(rp_job_plan(job)->halo.before, job->next_row);
    feed->overlap_bytes = (before + job->client->intake.chunk->halo.after) * job->sources[0].row_bytes;
    memcpy(feed->overlap, end - feed->overlap_bytes, feed->overlap_bytes);
}

/* True once the room is full. */
static bool fill_from_piece(struct rp_feed *feed, const struct rp_job *job, uint8_t *room, uint64_t bytes)
{
    if (!feed->filled && feed->overlap_bytes)
        memcpy(room, feed->overlap, feed->filled = feed->overlap_bytes);
    const size_t size = rp_min(feed->piece_bytes, bytes - feed->filled);
    if (size) {
        memcpy(room + feed->filled, feed->piece, size);
        feed->piece += size;
        feed->piece_bytes -= size;
        feed->filled += size;
    }
    if (feed->filled < bytes)
        return false;
    feed->filled = 0;
    if (feed->overlap)
        keep_overlap(feed, job, room + bytes);
    rp_part_swap(&feed->parts->input, room, bytes);
    return true;
}

static void gather(struct rp_job_work *work)
{
    const struct rp_feed *feed = RP_CONTAINER(work, struct rp_feed, gathering);
    const struct rp_job_chunk *chunk = work->chunk;
    const struct rp_job *job = chunk->job;
    const size_t source = feed->gathered_source;
    const struct rp_part *part = &feed->parts->input;
    for (size_t i = 0; source && i < job->own_operand_count; i++)
        if (job->operands[i].source == source)
            part = &feed->parts->operands[i];
    const struct rp_span span = {job->sources[source].length, job->inner,
                                 chunk->first_row - chunk->halo.before, rp_chunk_rows_read(chunk)};
    /* An operand with one value for each item lacks the items' axes. */
    const bool has_axes = part->header.shape.rank == job->shape.rank;
    uint8_t *room = chunk->slot.data + chunk->offsets[source];
    rp_part_gather(part, has_axes ? job->axes : (struct rp_axes){0}, feed->fortran, &span, room);
    rp_part_swap(part, room, span.count * job->sources[source].row_bytes);
}

static void gathered(struct rp_job_work *work)
{
    RP_CONTAINER(work, struct rp_feed, gathering)->is_gathering = false;
    rp_intake_filled(work->chunk->client);
}

/* False if a worker has begun on it. */
static bool fill_from_part(struct rp_feed *feed, const struct rp_job *job, uint8_t *room, uint64_t bytes)
{
    const struct rp_intake *intake = &job->client->intake;
    if (!intake->chunk) {
        const struct rp_part *part = part_of(feed, job, rp_job_operand_due(job));
        memcpy(room, part->samples, bytes);
        rp_part_swap(part, room, bytes);
        return true;
    }
    feed->gathering = (struct rp_job_work){.run = gather, .finish = gathered, .chunk = intake->chunk};
    feed->gathered_source = intake->source;
    feed->is_gathering = intake->chunk->slot.overflows;
    (feed->is_gathering ? rp_job_start_work : gather)(&feed->gathering);
    return !feed->is_gathering;
}

bool rp_feed_advance(struct rp_feed *feed, struct rp_job *job)
{
    struct rp_client *client = job->client;
    if (!rp_intake_open(client)) {
        if (!job->wants_input)
            return false;
        announce(feed, job);
        return true;
    }
    uint64_t bytes;
    uint8_t *room = rp_intake_part(client, &bytes);
    if (!room || feed->is_gathering ||
        !(feed->streams ? fill_from_piece : fill_from_part)(feed, job, room, bytes))
        return false;
    rp_intake_filled(client);
    return true;
}
