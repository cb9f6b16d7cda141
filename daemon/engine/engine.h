/* What all connections share. The engine knows nothing of sockets or of the wire. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "daemon/config.h"
#include "daemon/engine/cache.h"
#include "daemon/engine/pool.h"
#include "daemon/engine/scheduler.h"

struct rp_counters {
    _Atomic uint64_t clients;
    _Atomic uint64_t jobs_opened, jobs_done, jobs_failed;
    _Atomic uint64_t region_bytes, pinned_region_bytes, operand_bytes;
};

struct rp_engine {
    struct rp_limits limits;
    const struct rp_presets *presets;
    uint64_t chunk_bytes;
    struct rp_device *device;
    struct rp_pool pool;
    bool pool_pinned;
    struct rp_scheduler scheduler;
    struct rp_cache cache;
    FILE *trace; /* or NULL */
    uint64_t started_ns;
    struct rp_counters counters;
};

/* The configuration, the device and the trace stay the caller's. */
bool rp_engine_init(struct rp_engine *engine, const struct rp_config *config, struct rp_device *device,
                    FILE *trace, struct rp_error *error);

/* Once no client is left. A device's thread may still be returning from the engine, so keep the struct until
 * the device is closed. */
void rp_engine_destroy(struct rp_engine *engine);

/* False if the device has no use for pinning, or could not: the memory works all the same, only more slowly.
 */
bool rp_engine_pin(struct rp_engine *engine, void *data, uint64_t size);

/* Memory that a job needs for its whole life, so that it cannot come from the pool: shared operands and
 * running totals. It counts against limits.operand_memory. Freeing NULL is harmless. */
void *rp_engine_allocate(struct rp_engine *engine, uint64_t bytes, struct rp_error *error);
void rp_engine_free(struct rp_engine *engine, void *memory, uint64_t bytes);
