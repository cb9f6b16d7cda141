/* A timeline of every chunk's stages, in the JSON that Perfetto and chrome://tracing open. */
#pragma once

#include <stdio.h>

#include "daemon/base/line_writer.h"
#include "daemon/engine/scheduling/device_set.h"

struct rp_trace {
    FILE *file;                    /* NULL if there is no trace */
    struct rp_line_writer *writer; /* behind the file, if that is a pipe: a slow reader then loses events */
};

/* After a restart it writes PATH.1, PATH.2 and so on, so that the timeline of the fault is kept. */
bool rp_trace_open(struct rp_trace *trace, const char *path, uint64_t restarts, struct rp_error *error);

/* Each device appears as a process, with its streams or threads as tracks. */
void rp_trace_devices(FILE *trace, const struct rp_devices *devices);

/* Thread-safe. */
void rp_trace_chunk(FILE *trace, uint64_t job, unsigned device, const struct rp_chunk *chunk);

/* Completes the file, which no thread can add to from then on. False if some of it is missing. */
bool rp_trace_finish(struct rp_trace *trace);

bool rp_trace_close(struct rp_trace *trace, struct rp_error *error);
