#include "daemon/engine/job/accounting.h"

#include "daemon/engine/core/trace.h"

/* A job that gathers tells of its progress about so many times. */
#define PROGRESS_REPORTS 200

static void report_progress(struct rp_job *job)
{
    job->gathering.cost_reported = job->gathering.cost_done;
    if (job->client->frontend->progressed)
        job->client->frontend->progressed(job->client, job);
}

static void record_progress(struct rp_job *job, const struct rp_job_chunk *chunk)
{
    struct rp_gathering *gathering = &job->gathering;
    gathering->cost_done += rp_chunk_cost(job->route.plan, &chunk->submission.chunk);
    if (gathering->cost_done - gathering->cost_reported >= gathering->cost / PROGRESS_REPORTS)
        report_progress(job);
}

/* The client must hear of each frame that has been taken, so that it knows when to send more. */
void rp_record_added(struct rp_job *job, const struct rp_job_chunk *chunk)
{
    job->gathering.added += chunk->rows;
    if (job->framed)
        report_progress(job);
}

static uint64_t elapsed(uint64_t from, uint64_t to)
{
    return to > from ? to - from : 0; /* a GPU's clock is matched to ours only roughly */
}

void rp_record_run(struct rp_job *job, const struct rp_job_chunk *chunk)
{
    struct rp_engine *engine = job->client->engine;
    const unsigned device = chunk->submission.device;
    const uint64_t *stamps = chunk->submission.chunk.stamps;
    /* The queue ends where the first stamp is, and each later stage at the next. */
    for (enum rp_timed stage = RP_QUEUE; stage < RP_TIMED_END; stage++) {
        const uint64_t spent =
            elapsed(stage == RP_QUEUE ? chunk->scheduled_ns : stamps[stage - 1], stamps[stage]);
        job->timings.stage_ns[stage] += spent;
        engine->counters.stage_ns[stage] += spent;
    }
    job->timings.chunks++;
    job->timings.devices |= rp_only_device(device);
    engine->counters.chunks_by_device[device]++;
    engine->counters.chunks++;
    engine->counters.input_bytes += job->in_rest || job->part ? 0 : chunk->rows * job->sources[0].row_bytes;
    engine->counters.result_bytes += chunk->submission.chunk.result.span.count * job->result.row_bytes;
    engine->last_ran_ns[device] = stamps[RP_STAMP_END];
    if (engine->trace)
        rp_trace_chunk(engine->trace, job->serial, device, &chunk->submission.chunk);
    if (rp_job_gathers(job) && !rp_job_failed(job))
        record_progress(job, chunk);
}

void rp_record_end(struct rp_job *job)
{
    struct rp_counters *counters = &job->client->engine->counters;
    job->timings.total_ns = rp_now_ns() - job->opened_ns;
    unsigned bucket = 0;
    while (bucket < RP_TIME_BUCKETS && job->timings.total_ns > rp_bucket_bound_ns(bucket))
        bucket++;
    counters->jobs_by_time[bucket]++;
    counters->job_ns += job->timings.total_ns;
    counters->jobs_by_code[job->error.code]++;
    counters->jobs_running--;
}
