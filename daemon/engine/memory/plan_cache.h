/* Plans with their programs, cached so that a stream of similar jobs is planned and prepared once. It is
 * thread-safe. */
#pragma once

#include "daemon/base/workers.h"
#include "daemon/engine/scheduling/submission.h"
#include "kernels/chain/planner/planner.h"

struct rp_cache {
    const struct rp_devices *devices;
    pthread_mutex_t lock;
    struct rp_link entries;   /* the least recently used first */
    pthread_mutex_t evicting; /* held until the evicted programs have been released */
    struct rp_workers workers;
    struct rp_task trimming; /* evicts a plan whose tables are too large to keep idle */
    bool trimming_queued;
};

struct rp_cached_plan {
    struct rp_plan *whole;
    const struct rp_plan *plan;                          /* that, or a later part */
    struct rp_program *_Atomic programs[RP_MAX_DEVICES]; /* each is NULL until it has been prepared */
    struct rp_cost_model *cost_models; /* by size of chunk, then by device; NULL with one device */

    struct rp_cache *cache;
    struct rp_link link;
    unsigned holders;
    rp_device_set prepared, preparing, has_failed;
    struct rp_link waiting; /* of rp_program_wait */
    uint64_t chunk_rows;
    enum rp_precision precision;
    struct rp_slab slab;
    uint64_t interleaved_planes;
    uint64_t edition; /* of the presets */
    char chain[];
};

/* A job's wait for a program on any of some devices. */
struct rp_program_wait {
    struct rp_message message;
    rp_device_set devices;
    struct rp_error error; /* when the message comes: RP_OK, or why none of them has one */
};

bool rp_cache_init(struct rp_cache *cache, const struct rp_devices *devices, struct rp_error *error);
void rp_cache_destroy(struct rp_cache *cache);

/* Finds or makes a part of the plan: 0 is the plan itself, 1 its rest, and so on. Each has an entry, and is
 * prepared and evicted apart. Give it back with rp_cache_put. */
struct rp_cached_plan *rp_cache_get(struct rp_cache *cache, const struct rp_plan_request *request,
                                    size_t part, struct rp_error *error);
void rp_cache_put(struct rp_cached_plan *entry);

/* Starts to prepare the program on those of the wait's devices that lack it, on a worker thread if that is
 * slow. True if one of them has it already. If not, the message is posted when the first has it, or all have
 * failed. Always call it with the same `chunk_rows` for one plan. */
bool rp_cache_prepare(struct rp_cached_plan *entry, uint64_t chunk_rows, struct rp_program_wait *wait);

/* Releases every plan that no job has, and that has a program on this device. May be slow. */
void rp_cache_make_room(struct rp_cache *cache, unsigned device);

/* For chunks of about so many rows. Those `resident` in a device's own memory have a separate cost model. */
struct rp_route rp_cache_route(struct rp_cached_plan *entry, rp_device_set allowed, uint64_t rows,
                               bool resident);
