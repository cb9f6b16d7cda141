/* One line an event on standard error, from any thread. */
#pragma once

#include "common/error.h"

enum rp_level { RP_DEBUG, RP_INFO, RP_WARNING, RP_ERROR };

#define RP_LEVEL_NAMES "debug|info|warning|error"

/* Call it before any thread starts. */
void rp_log_configure(enum rp_level lowest, bool as_json);

void rp_log(enum rp_level level, const char *format, ...) RP_PRINTF(2);
