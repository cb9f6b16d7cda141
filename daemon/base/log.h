/* Writes one line for each event to standard error, from any thread. It never waits for the reader. */
#pragma once

#include <stdint.h>

#include "common/error.h"

enum rp_level { RP_DEBUG, RP_INFO, RP_WARNING, RP_ERROR };

#define RP_LEVEL_NAMES "debug|info|warning|error"

/* Call both before any other thread starts. Until the first, lines are written directly. */
bool rp_log_open(struct rp_error *error);
void rp_log_configure(enum rp_level lowest, bool as_json);

void rp_log(enum rp_level level, const char *format, ...) RP_PRINTF(2);

/* Before the process exits or restarts: gives the reader a while to take what is queued. */
void rp_log_flush(void);

uint64_t rp_log_dropped(void);
