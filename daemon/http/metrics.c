#include "daemon/http/metrics.h"

#include <inttypes.h>

#include "daemon/base/log.h"

static void declare(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP rowpipe_%s %s\n# TYPE rowpipe_%s %s\n", name, help, name, type);
}

static void single(FILE *out, const char *name, const char *type, uint64_t value, const char *help)
{
    declare(out, name, type, help);
    fprintf(out, "rowpipe_%s %" PRIu64 "\n", name, value);
}

static void write_label(FILE *out, const char *text)
{
    for (const char *at = text; *at; at++)
        fprintf(out, *at == '"' || *at == '\\' ? "\\%c" : "%c", *at >= ' ' && *at <= '~' ? *at : '?');
}

static void write_devices(FILE *out, struct rp_engine *engine)
{
    struct rp_device_names names;
    declare(out, "info", "gauge", "The release, and the devices in use.");
    fputs("rowpipe_info{release=\"" RP_RELEASE "\",device=\"", out);
    write_label(out, rp_name_devices(engine->devices, 0, &names));
    fputs("\"} 1\n", out);

    declare(out, "device_chunks_total", "counter",
            "Chunks that each device has run, by its place in the list.");
    for (unsigned number = 0; number < engine->devices->count; number++) {
        fprintf(out, "rowpipe_device_chunks_total{number=\"%u\",device=\"", number);
        write_label(out, engine->devices->each[number]->name);
        fprintf(out, "\"} %" PRIu64 "\n", (uint64_t)engine->counters.chunks_by_device[number]);
    }
}

static void write_jobs(FILE *out, struct rp_counters *counters)
{
    static const char *const statuses[RP_CODE_END] = {
        [RP_OK] = "ok",
        [RP_INVALID] = "invalid",
        [RP_LIMIT] = "limit",
        [RP_BUSY] = "busy",
        [RP_UNAVAILABLE] = "unavailable",
        [RP_CANCELLED] = "cancelled",
        [RP_PROTOCOL] = "protocol",
        [RP_FAILED] = "failed",
        [RP_EXPIRED] = "expired",
    };
    declare(out, "jobs_total", "counter", "Jobs that were refused or have ended, by their status.");
    for (enum rp_code code = RP_OK; code < RP_CODE_END; code++)
        if (statuses[code])
            fprintf(out, "rowpipe_jobs_total{status=\"%s\"} %" PRIu64 "\n", statuses[code],
                    (uint64_t)counters->jobs_by_code[code]);

    declare(out, "job_seconds", "histogram", "From an accepted job's arrival to its end.");
    uint64_t jobs = 0;
    for (unsigned bucket = 0; bucket < RP_TIME_BUCKETS; bucket++)
        fprintf(out, "rowpipe_job_seconds_bucket{le=\"%g\"} %" PRIu64 "\n",
                (double)rp_bucket_bound_ns(bucket) / 1e9, jobs += counters->jobs_by_time[bucket]);
    jobs += counters->jobs_by_time[RP_TIME_BUCKETS];
    fprintf(out,
            "rowpipe_job_seconds_bucket{le=\"+Inf\"} %" PRIu64 "\nrowpipe_job_seconds_count %" PRIu64 "\n",
            jobs, jobs);
    fprintf(out, "rowpipe_job_seconds_sum %.9f\n", (double)counters->job_ns / 1e9);
}

static void write_stages(FILE *out, struct rp_counters *counters)
{
    static const char *const stages[RP_TIMED_END] = {"queue", "upload", "compute", "download"};
    declare(out, "stage_seconds_total", "counter",
            "Time that chunks have spent in each stage. Chunks overlap.");
    for (enum rp_timed stage = RP_QUEUE; stage < RP_TIMED_END; stage++)
        fprintf(out, "rowpipe_stage_seconds_total{stage=\"%s\"} %.9f\n", stages[stage],
                (double)counters->stage_ns[stage] / 1e9);
}

void rp_write_metrics(FILE *out, struct rp_engine *engine, uint64_t restarts, uint64_t requests,
                      uint64_t spool_bytes)
{
    single(out, "restarts_total", "counter", restarts,
           "Times that the daemon has executed itself again after a fault.");
    single(out, "log_lines_dropped_total", "counter", rp_log_dropped(),
           "Lines of the log that its reader did not take.");
    if (!engine)
        return;
    struct rp_counters *counters = &engine->counters;
    write_devices(out, engine);
    write_jobs(out, counters);
    write_stages(out, counters);
    single(out, "chunks_total", "counter", counters->chunks, "Chunks that the devices have run.");
    single(out, "input_bytes_total", "counter", counters->input_bytes, "The input of those chunks.");
    single(out, "result_bytes_total", "counter", counters->result_bytes, "The results of those chunks.");
    single(out, "evictions_total", "counter", counters->evictions,
           "Jobs ended for keeping room that others needed.");
    single(out, "connections", "gauge", counters->clients, "Open connections.");
    single(out, "jobs_running", "gauge", counters->jobs_running, "Jobs in hand.");
    single(out, "http_requests", "gauge", requests, "HTTP requests for jobs that are in hand.");
    single(out, "http_spool_bytes", "gauge", spool_bytes, "Memory held for their bodies and results.");
    single(out, "pool_bytes", "gauge", engine->pool.size, "The size of the pool.");
    single(out, "pool_used_bytes", "gauge", rp_pool_used(&engine->pool),
           "The part of the pool that is in slots.");
    single(out, "overflow_bytes", "gauge", engine->pool.overflow.size,
           "The most memory for rows that are too large for the pool.");
    single(out, "overflow_used_bytes", "gauge", rp_pool_overflow_used(&engine->pool),
           "The part of it in use.");
    single(out, "region_bytes", "gauge", counters->region_bytes, "Memory that clients have shared.");
    single(out, "pinned_region_bytes", "gauge", counters->pinned_region_bytes,
           "The part of it that is pinned.");
    uint64_t volume_bytes = 0;
    for (unsigned number = 0; number < engine->devices->count; number++)
        volume_bytes += counters->volume_bytes[number];
    single(out, "volume_bytes", "gauge", volume_bytes,
           "Memory that jobs have claimed for volumes, on all devices.");
    single(out, "operand_bytes", "gauge", counters->operand_bytes,
           "Memory held for shared operands and totals.");
}
