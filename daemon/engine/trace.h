/* A timeline of every chunk's stages, in the JSON that Perfetto and chrome://tracing open. */
#pragma once

#include <stdio.h>

#include "kernels/device.h"

FILE *rp_trace_open(const char *path, struct rp_error *error);

/* Safe across threads. */
void rp_trace_chunk(FILE *trace, uint64_t job, const struct rp_chunk *chunk);

bool rp_trace_close(FILE *trace, struct rp_error *error);
