#pragma once

#include <stdio.h>

#include "daemon/engine/core/engine.h"

/* In Prometheus's text format. The engine is NULL while the daemon is starting. */
void rp_write_metrics(FILE *out, struct rp_engine *engine, uint64_t restarts, uint64_t requests,
                      uint64_t spool_bytes);
