#include "daemon/engine/core/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/util.h"

#define MAX_QUEUED_BYTES (16 * RP_MIB)

static ssize_t queue_lines(void *writer, const char *lines, size_t size)
{
    rp_line_writer_put(writer, lines, size);
    return (ssize_t)size;
}

/* An event and its comma are one line, so the JSON stays valid whichever lines are dropped. */
static FILE *open_queue(struct rp_trace *trace, int descriptor)
{
    trace->writer = rp_line_writer_start(descriptor, MAX_QUEUED_BYTES);
    FILE *file =
        trace->writer ? fopencookie(trace->writer, "w", (cookie_io_functions_t){.write = queue_lines}) : NULL;
    if (file)
        setlinebuf(file);
    return file;
}

bool rp_trace_open(struct rp_trace *trace, const char *path, uint64_t restarts, struct rp_error *error)
{
    char numbered[PATH_MAX];
    snprintf(numbered, sizeof numbered, "%s.%" PRIu64, path, restarts);
    const int descriptor = open(restarts ? numbered : path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return rp_fail(error, RP_INVALID, "%s: %s", path, strerror(errno));
    trace->file = rp_has_reader(descriptor) ? open_queue(trace, descriptor) : fdopen(descriptor, "w");
    if (!trace->file) {
        close(descriptor);
        return rp_out_of_memory(error);
    }
    fputs("{\"traceEvents\":[", trace->file);
    return true;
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

bool rp_trace_finish(struct rp_trace *trace)
{
    struct rp_line_writer *writer = trace->writer;
    flockfile(trace->file);
    if (writer && !rp_line_writer_flush(writer)) /* first, so that the last line finds room */
        return false;
    fputs("\n]}\n", trace->file);
    return fflush(trace->file) == 0 && !ferror(trace->file) &&
           (!writer || (rp_line_writer_flush(writer) && !rp_line_writer_dropped(writer)));
}

bool rp_trace_close(struct rp_trace *trace, struct rp_error *error)
{
    const bool whole = rp_trace_finish(trace);
    funlockfile(trace->file);
    return (fclose(trace->file) == 0 && whole) ||
           rp_fail(error, RP_FAILED, "the trace was not written in full");
}
