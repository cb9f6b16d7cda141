#pragma once

#include "daemon/config.h"

/* Starts everything, serves until SIGTERM or SIGINT, and stops everything. `trace_path` may be NULL. */
bool rp_serve(const struct rp_config *config, const char *trace_path, struct rp_error *error);
