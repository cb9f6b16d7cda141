#include "daemon/engine/core/engine.h"

#include <stdlib.h>

#include "common/text.h"
#include "daemon/base/log.h"
#include "daemon/engine/core/trace.h"

bool rp_engine_init(struct rp_engine *engine, const struct rp_config *config,
                    const struct rp_devices *devices, FILE *trace, struct rp_error *error)
{
    *engine = (struct rp_engine){
        .limits = config->limits,
        .presets = &config->presets,
        .presets_lock = PTHREAD_RWLOCK_INITIALIZER,
        .chunk_bytes = rp_config_chunk_bytes(config),
        .devices = devices,
        .trace = trace,
        .started_ns = rp_now_ns(),
    };
    if (!rp_pool_init(&engine->pool, config->pool, rp_config_overflow_bytes(config), error))
        return false;
    if (!rp_cache_init(&engine->cache, devices, error)) {
        rp_pool_destroy(&engine->pool);
        return false;
    }
    engine->pool_pinned = rp_engine_pin(engine, engine->pool.memory, engine->pool.size);
    rp_scheduler_init(&engine->scheduler, devices);
    if (trace)
        rp_trace_devices(trace, devices);
    return true;
}

void rp_engine_destroy(struct rp_engine *engine)
{
    rp_cache_destroy(&engine->cache);
    if (engine->pool_pinned)
        rp_engine_unpin(engine, engine->pool.memory);
    rp_pool_destroy(&engine->pool);
}

bool rp_engine_pin(struct rp_engine *engine, void *data, uint64_t size)
{
    struct rp_device *device = rp_pinning_device(engine->devices);
    struct rp_error error;
    if (!device)
        return false;
    if (device->ops->pin(device, data, size, &error))
        return true;
    rp_log(RP_WARNING, "cannot pin %s, so its copies will be staged: %s", rp_bytes_text(size).text,
           error.message);
    rp_engine_check_devices(engine, &error);
    return false;
}

void rp_engine_unpin(struct rp_engine *engine, void *data)
{
    struct rp_device *device = rp_pinning_device(engine->devices);
    device->ops->unpin(device, data);
}

void *rp_engine_allocate(struct rp_engine *engine, uint64_t bytes, struct rp_error *error)
{
    const uint64_t most = engine->limits.operand_memory;
    void *memory = NULL;
    if (atomic_fetch_add(&engine->counters.operand_bytes, bytes) + bytes > most)
        rp_error_set(error, bytes > most ? RP_LIMIT : RP_BUSY,
                     "no room for %s more of operands and totals; limits.operand_memory is %s",
                     rp_bytes_text(bytes).text, rp_bytes_text(most).text);
    else if (!(memory = malloc(rp_max(bytes, 1))))
        (void)rp_out_of_memory(error);
    if (!memory)
        engine->counters.operand_bytes -= bytes;
    return memory;
}

void rp_engine_free(struct rp_engine *engine, void *memory, uint64_t bytes)
{
    if (memory)
        engine->counters.operand_bytes -= bytes;
    free(memory);
}

void rp_engine_drain(struct rp_engine *engine)
{
    enum rp_engine_state serving = RP_SERVING;
    atomic_compare_exchange_strong(&engine->state, &serving, RP_DRAINING);
}

void rp_engine_fault(struct rp_engine *engine, const char *cause)
{
    if (atomic_exchange(&engine->state, RP_FAULTED) == RP_FAULTED)
        return;
    rp_log(RP_ERROR, "the device is beyond use: %s", cause);
    if (engine->on_fault)
        rp_post(engine->on_fault);
}

void rp_engine_check_devices(struct rp_engine *engine, struct rp_error *error)
{
    for (unsigned number = 0; number < engine->devices->count && error->code == RP_FAILED; number++) {
        struct rp_device *device = engine->devices->each[number];
        if (device->ops->is_broken && device->ops->is_broken(device)) {
            rp_engine_fault(engine, error->message);
            *error = *rp_engine_refusal(engine);
        }
    }
}

const struct rp_error *rp_engine_refusal(const struct rp_engine *engine)
{
    static const struct rp_error stopping = {RP_UNAVAILABLE, "the daemon is stopping"};
    static const struct rp_error restarting = {RP_UNAVAILABLE,
                                               "the daemon is restarting after a fault in its device"};
    const enum rp_engine_state state = engine->state;
    return state == RP_SERVING ? NULL : state == RP_DRAINING ? &stopping : &restarting;
}

void rp_presets_swap(struct rp_engine *engine, struct rp_presets *in_use, struct rp_presets *fresh)
{
    const struct rp_presets older = *in_use;
    fresh->edition = older.edition + 1;
    if (engine)
        pthread_rwlock_wrlock(&engine->presets_lock);
    *in_use = *fresh;
    if (engine)
        pthread_rwlock_unlock(&engine->presets_lock);
    *fresh = older;
}
