#include "daemon/engine/engine.h"

#include "common/text.h"
#include "daemon/log.h"

bool rp_engine_init(struct rp_engine *engine, const struct rp_config *config, struct rp_device *device,
                    FILE *trace, struct rp_error *error)
{
    *engine = (struct rp_engine){
        .limits = config->limits,
        .chunk_bytes = rp_config_chunk_bytes(config),
        .device = device,
        .trace = trace,
        .started_ns = rp_now_ns(),
    };
    if (!rp_pool_init(&engine->pool, config->pool, error))
        return false;
    engine->pool_pinned = rp_engine_pin(engine, engine->pool.memory, engine->pool.size);
    rp_scheduler_init(&engine->scheduler, device);
    rp_cache_init(&engine->cache, device);
    return true;
}

void rp_engine_destroy(struct rp_engine *engine)
{
    rp_cache_destroy(&engine->cache);
    if (engine->pool_pinned)
        engine->device->ops->unpin(engine->device, engine->pool.memory);
    rp_pool_destroy(&engine->pool);
}

bool rp_engine_pin(struct rp_engine *engine, void *data, uint64_t size)
{
    struct rp_device *device = engine->device;
    struct rp_error error;
    if (!device->ops->pin)
        return false;
    if (device->ops->pin(device, data, size, &error))
        return true;
    rp_log(RP_WARNING, "cannot pin %s, so its copies will be staged: %s", rp_bytes_text(size).text,
           error.message);
    return false;
}
