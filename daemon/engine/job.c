#include "daemon/engine/job.h"

#include <inttypes.h>
#include <stdlib.h>

#include "daemon/engine/admission.h"
#include "daemon/engine/chunk.h"
#include "daemon/engine/region.h"
#include "daemon/engine/trace.h"
#include "daemon/log.h"

static bool failed(const struct rp_job *job)
{
    return job->error.code != RP_OK;
}

static void set_wants_input(struct rp_job *job, bool wants)
{
    job->client->jobs_wanting_input += (uint64_t)wants - job->wants_input;
    job->wants_input = wants;
}

static void abandon(struct rp_job *job, const struct rp_error *cause)
{
    if (failed(job))
        return;
    job->error = *cause;
    job->next_row = job->end_row;
    set_wants_input(job, false);
    RP_LIST_EACH (link, &job->chunks)
        rp_chunk_abandon(RP_CONTAINER(link, struct rp_job_chunk, link));
}

static struct rp_job_chunk *cut(struct rp_job *job, uint64_t rows)
{
    struct rp_job_chunk *chunk = rp_chunk_cut(job, rows);
    if (!chunk)
        abandon(job, &(struct rp_error){RP_FAILED, "out of memory"});
    return chunk;
}

/* Input in a region needs no front to bring it. Enough is cut to keep the device fed while this thread
 * sleeps. */
static void cut_ahead(struct rp_job *job)
{
    const uint64_t window = 2 * job->client->engine->device->depth + 2;
    while (job->input.region && job->next_row < job->end_row && job->chunk_count < window)
        cut(job, rp_min(job->chunk_rows, job->end_row - job->next_row));
}

/* Chunks finish in any order, and leave in row order. */
static void retire_chunks(struct rp_job *job)
{
    RP_LIST_EACH (link, &job->chunks) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct rp_job_chunk, link);
        if (chunk->stage != RP_FINISHED)
            return;
        rp_list_remove(link);
        job->chunk_count--;
        if (failed(job) || !chunk->has_slot)
            rp_chunk_free(chunk);
        else
            job->client->front->result(job->client, job, chunk);
    }
}

static void end(struct rp_job *job)
{
    struct rp_client *client = job->client;
    struct rp_counters *counters = &client->engine->counters;
    job->timings.total_ns = rp_now_ns() - job->opened_ns;
    ++*(failed(job) ? &counters->jobs_failed : &counters->jobs_done);
    rp_log(job->error.code == RP_FAILED ? RP_ERROR : RP_DEBUG, "job %" PRIu64 " ended after %.3f ms: %s",
           job->serial, (double)job->timings.total_ns / 1e6, failed(job) ? job->error.message : "done");

    rp_list_remove(&job->link);
    client->job_count--;
    client->front->ended(client, job);
    rp_region_drop(job->input.region);
    rp_region_drop(job->result.region);
    rp_cache_put(job->cached);
    free(job);
}

/* Every event in a job's life ends here, and this may free it. */
static void advance(struct rp_job *job)
{
    retire_chunks(job);
    cut_ahead(job);
    if (failed(job))
        retire_chunks(job);
    if (job->next_row == job->end_row && !job->chunk_count && !job->preparing)
        end(job);
}

void rp_job_fail(struct rp_job *job, const struct rp_error *cause)
{
    abandon(job, cause);
    advance(job);
}

static uint64_t elapsed(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0; /* a GPU's clock is matched to ours only roughly */
}

static void record_times(struct rp_job *job, const struct rp_job_chunk *chunk)
{
    const uint64_t *stamps = chunk->ticket.chunk.stamps;
    job->timings.chunks++;
    job->timings.queue_ns += elapsed(chunk->scheduled_ns, stamps[RP_STAMP_UPLOAD]);
    job->timings.upload_ns += elapsed(stamps[RP_STAMP_UPLOAD], stamps[RP_STAMP_COMPUTE]);
    job->timings.compute_ns += elapsed(stamps[RP_STAMP_COMPUTE], stamps[RP_STAMP_DOWNLOAD]);
    job->timings.download_ns += elapsed(stamps[RP_STAMP_DOWNLOAD], stamps[RP_STAMP_END]);
    if (job->client->engine->trace)
        rp_trace_chunk(job->client->engine->trace, job->serial, &chunk->ticket.chunk);
}

void rp_job_chunk_finished(struct rp_job *job, const struct rp_job_chunk *chunk)
{
    if (chunk->ticket.chunk.error.code == RP_OK)
        record_times(job, chunk);
    else
        abandon(job, &chunk->ticket.chunk.error);
    advance(job);
}

static void take_program(struct rp_job *job)
{
    job->preparing = false;
    if (!job->cached->program)
        abandon(job, &job->cached->error);
    RP_LIST_EACH (link, &job->chunks) {
        struct rp_job_chunk *chunk = RP_CONTAINER(link, struct rp_job_chunk, link);
        if (chunk->stage == RP_HELD)
            rp_chunk_run(chunk);
    }
}

static void program_prepared(struct rp_letter *letter)
{
    struct rp_job *job = RP_CONTAINER(letter, struct rp_job, prepared);
    struct rp_client *client = job->client;
    take_program(job);
    advance(job);
    client->front->wake(client);
}

static void start(struct rp_job *job)
{
    const uint64_t chunk_rows = rp_chunk_rows(job->client->engine, job->cached->plan);
    set_wants_input(job, !job->input.region);
    job->preparing = true;
    job->prepared = (struct rp_letter){.mailbox = job->client->mailbox, .deliver = program_prepared};
    if (rp_cache_prepare(job->cached, chunk_rows, &job->prepared))
        take_program(job);
}

bool rp_job_open(struct rp_client *client, const struct rp_job_request *request, struct rp_error *error)
{
    struct rp_job *job = malloc(sizeof *job);
    if (!job)
        return rp_out_of_memory(error);
    *job =
        (struct rp_job){.id = request->id, .client = client, .error.code = RP_OK, .opened_ns = rp_now_ns()};
    if (!rp_admit(job, request, error)) {
        if (job->cached)
            rp_cache_put(job->cached);
        free(job);
        return false;
    }

    job->serial = ++client->engine->counters.jobs_opened;
    rp_region_hold(job->input.region);
    rp_region_hold(job->result.region);
    rp_list_init(&job->chunks);
    rp_list_append(&client->jobs, &job->link);
    client->job_count++;
    client->front->accepted(client, job);
    if (job->next_row < job->end_row)
        start(job);
    advance(job);
    return true;
}

struct rp_job *rp_job_find(struct rp_client *client, uint64_t id)
{
    RP_LIST_EACH (link, &client->jobs) {
        struct rp_job *job = RP_CONTAINER(link, struct rp_job, link);
        if (job->id == id)
            return job;
    }
    return NULL;
}

static bool check_frame(const struct rp_job *job, uint64_t first_row, uint64_t rows, uint64_t bytes,
                        struct rp_error *error)
{
    const uint64_t most = rp_min(job->chunk_rows, job->end_row - job->next_row);
    if (!job->wants_input)
        return rp_fail(error, RP_PROTOCOL, "a data frame came for a job that has all its input");
    if (first_row != job->next_row)
        return rp_fail(error, RP_PROTOCOL,
                       "a data frame starts at row %" PRIu64 ", but row %" PRIu64 " is next", first_row,
                       job->next_row);
    if (rows < 1 || rows > most)
        return rp_fail(error, RP_PROTOCOL, "a data frame has %" PRIu64 " rows, but may have 1 to %" PRIu64,
                       rows, most);
    return bytes == rows * job->input.row_bytes ||
           rp_fail(error, RP_PROTOCOL,
                   "a data frame has %" PRIu64 " bytes, but its %" PRIu64 " rows take %" PRIu64, bytes, rows,
                   rows * job->input.row_bytes);
}

void rp_job_expect(struct rp_job *job, uint64_t first_row, uint64_t rows, uint64_t bytes)
{
    struct rp_error error;
    if (check_frame(job, first_row, rows, bytes, &error))
        job->client->intake = cut(job, rows);
    else
        abandon(job, &error);
    advance(job);
}

void *rp_intake_memory(const struct rp_client *client)
{
    return client->intake->stage == RP_FILLING ? client->intake->slot.data : NULL;
}

void rp_intake_filled(struct rp_client *client)
{
    struct rp_job_chunk *chunk = client->intake;
    client->intake = NULL;
    set_wants_input(chunk->job, chunk->job->next_row < chunk->job->end_row);
    rp_chunk_run(chunk);
}
