#include "daemon/engine/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>

FILE *rp_trace_open(const char *path, uint64_t restarts, struct rp_error *error)
{
    char numbered[PATH_MAX];
    snprintf(numbered, sizeof numbered, "%s.%" PRIu64, path, restarts);
    FILE *trace = fopen(restarts ? numbered : path, "we");
    if (trace)
        fputs("{\"traceEvents\":[", trace);
    else
        rp_error_set(error, RP_INVALID, "%s: %s", path, strerror(errno));
    return trace;
}

void rp_trace_devices(FILE *trace, const struct rp_devices *devices)
{
    for (unsigned number = 0; number < devices->count; number++) {
        json_t *event = json_pack("{s:s, s:s, s:i, s:{s:s}}", "name", "process_name", "ph", "M", "pid",
                                  (int)number + 1, "args", "name", devices->each[number]->name);
        fputs(number ? ",\n" : "\n", trace);
        json_dumpf(event, trace, JSON_COMPACT);
        json_decref(event);
    }
}

void rp_trace_chunk(FILE *trace, uint64_t job, unsigned device, const struct rp_chunk *chunk)
{
    static const char *const stages[] = {"upload", "compute", "download"};
    for (unsigned stage = RP_STAMP_UPLOAD; stage < RP_STAMP_END; stage++) {
        const uint64_t begin = chunk->stamps[stage], end = chunk->stamps[stage + 1];
        if (end > begin)
            fprintf(trace,
                    ",\n{\"name\":\"%s\",\"ph\":\"X\",\"ts\":%.3f,\"dur\":%.3f,\"pid\":%u,\"tid\":%u,"
                    "\"args\":{\"job\":%" PRIu64 ",\"first_row\":%" PRIu64 ",\"rows\":%" PRIu64 "}}",
                    stages[stage], (double)begin / 1e3, (double)(end - begin) / 1e3, device + 1, chunk->track,
                    job, chunk->first, chunk->count);
    }
}

void rp_trace_finish(FILE *trace)
{
    flockfile(trace);
    fputs("\n]}\n", trace);
    fflush(trace);
}

bool rp_trace_close(FILE *trace, struct rp_error *error)
{
    rp_trace_finish(trace);
    funlockfile(trace);
    const bool damaged = ferror(trace);
    return (fclose(trace) == 0 && !damaged) || rp_fail(error, RP_FAILED, "the trace was not written in full");
}
