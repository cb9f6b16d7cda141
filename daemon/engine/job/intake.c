#include "daemon/engine/job/intake.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "daemon/engine/job/lifecycle.h"

/* Chunks in a ring claim nothing of the pool, so nothing else would bound their number. */
#define MAX_CHUNKS_IN_RING 64

#define RING_ALIGNMENT 16 /* the largest sample */

static size_t next_framed(const struct rp_job *job, size_t source)
{
    while (source < job->source_count && job->sources[source].region)
        source++;
    return source;
}

static bool check_rows(const struct rp_job *job, uint64_t first_row, uint64_t rows, struct rp_error *error)
{
    const struct rp_job_operand *due = rp_job_operand_due(job);
    const uint64_t most = rp_min(job->chunk_rows, job->end_row - job->next_row);
    if (!job->wants_input)
        return rp_fail(error, RP_PROTOCOL, "a data frame came for a job that has all its input");
    if (due)
        return rp_fail(error, RP_PROTOCOL, "a data frame came before the operand \"%s\"", due->shared->name);
    if (first_row != job->next_row)
        return rp_fail(error, RP_PROTOCOL,
                       "a data frame starts at row %" PRIu64 ", but row %" PRIu64 " is next", first_row,
                       job->next_row);
    if (rows < 1 || rows > most)
        return rp_fail(error, RP_PROTOCOL, "a data frame has %" PRIu64 " rows, but may have 1 to %" PRIu64,
                       rows, most);
    return true;
}

static bool check_payload(const struct rp_job *job, uint64_t first_row, uint64_t rows, uint64_t bytes,
                          struct rp_error *error)
{
    const struct rp_halo halo = rp_halo_of(job, first_row, rows);
    uint64_t wanted = 0;
    for (size_t source = 0; source < job->source_count; source++)
        wanted += job->sources[source].region
                      ? 0
                      : (halo.before + rows + halo.after) * job->sources[source].row_bytes;
    return bytes == wanted ||
           rp_fail(error, RP_PROTOCOL,
                   "a data frame has %" PRIu64 " bytes, but its %" PRIu64 " rows take %" PRIu64, bytes,
                   halo.before + rows + halo.after, wanted);
}

/* A frame that did not wait for the acceptance may count rows where the chain needs planes. If it holds the
 * whole array, its bytes are the same either way. */
static uint64_t items_in_frame(const struct rp_job *job, uint64_t rows)
{
    const bool has_all_rows =
        job->planes_by_default && rows == job->array_rows * job->shape.extents[job->axes.down];
    return has_all_rows ? job->array_rows : rows;
}

void rp_intake_rows(struct rp_job *job, uint64_t first_row, uint64_t rows, uint64_t bytes)
{
    struct rp_error error;
    rows = items_in_frame(job, rows);
    struct rp_job_chunk *chunk =
        check_rows(job, first_row, rows, &error) && check_payload(job, first_row, rows, bytes, &error)
            ? rp_job_add_chunk(job, rows, NULL, &error)
            : NULL;
    if (chunk)
        job->client->intake = (struct rp_intake){.job = job, .chunk = chunk, .source = next_framed(job, 0)};
    else
        rp_job_fail(job, &error);
}

static bool check_offsets(const struct rp_job *job, const struct rp_ring_frame *frame, struct rp_error *error)
{
    if (!job->ring.region)
        return rp_fail(error, RP_PROTOCOL, "a data frame has offsets, but its job has no ring");
    if (frame->payload_bytes)
        return rp_fail(error, RP_PROTOCOL, "a data frame has a payload, but its job has a ring");
    if (job->chunk_count == MAX_CHUNKS_IN_RING)
        return rp_fail(error, RP_LIMIT, "at most %d data frames may await their results in a ring",
                       MAX_CHUNKS_IN_RING);

    const struct rp_halo halo = rp_halo_of(job, frame->first_row, frame->rows);
    uint64_t sizes[RP_MAX_SOURCES + 1];
    size_t count = 0;
    for (size_t source = 0; source < job->source_count; source++)
        if (!job->sources[source].region)
            sizes[count++] = (halo.before + frame->rows + halo.after) * job->sources[source].row_bytes;
    sizes[count++] = rp_job_plan(job)->total || rp_job_gathers(job) ? 0 : frame->rows * job->result.row_bytes;
    if (frame->offset_count != count)
        return rp_fail(error, RP_PROTOCOL, "a data frame has %zu offsets, but needs %zu", frame->offset_count,
                       count);

    for (uint64_t part = 0, end = 0; part < count; part++) {
        const uint64_t offset = frame->offsets[part];
        if (offset < end || offset % RING_ALIGNMENT || offset > job->ring.size ||
            sizes[part] > job->ring.size - offset)
            return rp_fail(error, RP_PROTOCOL,
                           "a data frame puts %" PRIu64 " bytes at offset %" PRIu64
                           " of its ring; each part must be aligned to %d bytes, follow the one before, and "
                           "end within the ring's %" PRIu64,
                           sizes[part], offset, RING_ALIGNMENT, job->ring.size);
        end = offset + sizes[part];
    }
    return true;
}

void rp_intake_ring_frame(struct rp_job *job, const struct rp_ring_frame *frame)
{
    struct rp_error error;
    struct rp_job_chunk *chunk =
        check_rows(job, frame->first_row, frame->rows, &error) && check_offsets(job, frame, &error)
            ? rp_job_add_chunk(job, frame->rows, frame->offsets, &error)
            : NULL;
    if (chunk)
        rp_job_rows_came(chunk);
    else
        rp_job_fail(job, &error);
}

static bool check_size(const char *name, uint64_t bytes, uint64_t wanted, struct rp_error *error)
{
    return bytes == wanted ||
           rp_fail(error, RP_PROTOCOL, "the operand \"%s\" came with %" PRIu64 " bytes, but takes %" PRIu64,
                   name, bytes, wanted);
}

void rp_intake_operand(struct rp_job *job, const char *name, uint64_t bytes)
{
    const struct rp_job_operand *due = rp_job_operand_due(job);
    struct rp_error error;
    if (!due || strcmp(name, due->shared->name) != 0) {
        rp_error_set(&error, RP_PROTOCOL, "a frame came for the operand \"%.80s\", which is not the one due",
                     name);
    } else if (check_size(name, bytes, due->shared->bytes, &error)) {
        job->client->intake = (struct rp_intake){.job = job};
        return;
    }
    rp_job_fail(job, &error);
}

bool rp_intake_keep(struct rp_client *client, uint64_t request_id, const struct rp_operand_request *request,
                    uint64_t bytes, struct rp_error *error)
{
    const struct rp_limits *limits = &client->engine->limits;
    const struct rp_offer *offer = &request->offer;
    uint64_t wanted;
    if (!rp_operand_check(offer, &wanted, error))
        return false;
    if (request->place.given)
        return rp_fail(error, RP_INVALID, "an operand to keep comes in its frame, and has no place");
    if (wanted > limits->operands)
        return rp_fail(error, RP_LIMIT, "the operand takes %s; limits.operands is %s",
                       rp_bytes_text(wanted).text, rp_bytes_text(limits->operands).text);
    if (client->kept_count >= limits->kept && !rp_kept_find(client, offer->name))
        return rp_fail(error, RP_LIMIT,
                       "this connection keeps all the operands that it may; limits.kept is %" PRIu64,
                       limits->kept);
    if (!check_size(offer->name, bytes, wanted, error))
        return false;
    client->intake = (struct rp_intake){.kept = rp_operand_make(client, request, bytes, NULL, error),
                                        .request_id = request_id};
    return client->intake.kept != NULL;
}

void *rp_intake_part(const struct rp_client *client, uint64_t *bytes)
{
    const struct rp_intake *intake = &client->intake;
    const struct rp_job_chunk *chunk = intake->chunk;
    if (chunk) {
        *bytes = rp_chunk_rows_read(chunk) * intake->job->sources[intake->source].row_bytes;
        return chunk->stage == RP_FILLING ? chunk->slot.data + chunk->offsets[intake->source] : NULL;
    }
    const struct rp_operand *operand = intake->kept ? intake->kept : rp_job_operand_due(intake->job)->shared;
    *bytes = operand->bytes;
    return operand->data;
}

void rp_intake_filled(struct rp_client *client)
{
    const struct rp_intake intake = client->intake;
    if (intake.chunk &&
        (client->intake.source = next_framed(intake.job, intake.source + 1)) < intake.job->source_count)
        return;
    client->intake = (struct rp_intake){0};
    if (intake.chunk) {
        rp_job_rows_came(intake.chunk);
    } else if (intake.job) {
        rp_job_operand_came(rp_job_operand_due(intake.job));
    } else {
        rp_kept_add(client, intake.kept);
        client->frontend->done(client, intake.request_id, NULL);
    }
}
