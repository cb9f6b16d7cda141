/* A timeline of every chunk's stages, in the JSON that Perfetto and chrome://tracing open. */
#pragma once

#include <stdio.h>

#include "daemon/engine/devices.h"

/* After a restart it writes PATH.1, PATH.2 and so on, so that the timeline of the fault is kept. */
FILE *rp_trace_open(const char *path, uint64_t restarts, struct rp_error *error);

/* Each device appears as a process, with its streams or threads as tracks. */
void rp_trace_devices(FILE *trace, const struct rp_devices *devices);

/* Safe across threads. */
void rp_trace_chunk(FILE *trace, uint64_t job, unsigned device, const struct rp_chunk *chunk);

/* Completes the file, which no thread can add to from then on. */
void rp_trace_finish(FILE *trace);

bool rp_trace_close(FILE *trace, struct rp_error *error);
