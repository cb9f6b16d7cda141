/* What all connections share. The engine knows nothing of sockets or of the wire. */
#pragma once

#include <stdio.h>

#include "daemon/base/config.h"
#include "daemon/engine/core/counters.h"
#include "daemon/engine/memory/plan_cache.h"
#include "daemon/engine/memory/pool.h"
#include "daemon/engine/scheduling/scheduler.h"

enum rp_engine_state { RP_SERVING, RP_DRAINING, RP_FAULTED };

struct rp_engine {
    struct rp_limits limits;
    const struct rp_presets *presets;
    pthread_rwlock_t presets_lock;
    uint64_t chunk_bytes;
    const struct rp_devices *devices;
    struct rp_pool pool;
    bool pool_pinned;
    struct rp_scheduler scheduler;
    struct rp_cache cache;
    FILE *trace; /* or NULL */
    uint64_t started_ns;
    struct rp_counters counters;

    _Atomic enum rp_engine_state state;
    _Atomic uint64_t last_ran_ns[RP_MAX_DEVICES]; /* when each device last finished a chunk */
    _Atomic uint64_t last_volume_refused_ns;      /* when one last found no room beside the others */
    _Atomic unsigned regions_detaching;
    struct rp_message *on_fault; /* posted at the first fault, if it is set */
};

/* The configuration, the devices and the trace stay the caller's. */
bool rp_engine_init(struct rp_engine *engine, const struct rp_config *config,
                    const struct rp_devices *devices, FILE *trace, struct rp_error *error);

/* Once no client is left. A device's thread may still be returning from the engine, so keep the struct until
 * the devices are closed. */
void rp_engine_destroy(struct rp_engine *engine);

/* False if no device needs pinned memory, or pinning failed. The memory is still usable, only slower. */
bool rp_engine_pin(struct rp_engine *engine, void *data, uint64_t size);
void rp_engine_unpin(struct rp_engine *engine, void *data);

/* Memory that a job needs for its whole life, so that it cannot come from the pool: shared operands and
 * running totals. It counts against limits.operand_memory. Freeing NULL is harmless. */
void *rp_engine_allocate(struct rp_engine *engine, uint64_t bytes, struct rp_error *error);
void rp_engine_free(struct rp_engine *engine, void *memory, uint64_t bytes);

/* From now on, new jobs are refused. */
void rp_engine_drain(struct rp_engine *engine);

/* Reports that a device is broken. Any thread may call it, any number of times. */
void rp_engine_fault(struct rp_engine *engine, const char *cause);

/* Call it after a failure. If any device is broken, it reports a fault and makes the error retryable. */
void rp_engine_check_devices(struct rp_engine *engine, struct rp_error *error);

/* Why it refuses new jobs, or NULL while it accepts them. */
const struct rp_error *rp_engine_refusal(const struct rp_engine *engine);

/* Exchanges the presets that are in use for the fresh ones. The engine is NULL if it has yet to start. */
void rp_presets_swap(struct rp_engine *engine, struct rp_presets *in_use, struct rp_presets *fresh);
