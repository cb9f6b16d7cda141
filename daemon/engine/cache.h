/* Plans with their programs, kept so that a stream of like jobs is planned and prepared once. It is safe
 * across threads. */
#pragma once

#include "daemon/engine/mailbox.h"
#include "kernels/chain/planner.h"
#include "kernels/device.h"

struct rp_cache {
    struct rp_device *device;
    pthread_mutex_t lock;
    struct rp_link entries; /* the least recently used first */
};

struct rp_cached_plan {
    struct rp_plan *plan;
    /* The outcome of preparing: a program, or else why there is none. */
    struct rp_program *program;
    struct rp_error error;

    struct rp_cache *cache;
    struct rp_link link;
    unsigned holders;
    enum { RP_PLANNED, RP_PREPARING, RP_PREPARED } stage;
    struct rp_link waiting; /* letters to post once it is prepared */
    uv_work_t work;
    uint64_t chunk_rows;
    enum rp_precision precision;
    uint64_t edition; /* of the presets */
    char chain[];
};

void rp_cache_init(struct rp_cache *cache, struct rp_device *device);
void rp_cache_destroy(struct rp_cache *cache);

/* Finds or makes the plan. Give it back with rp_cache_put. */
struct rp_cached_plan *rp_cache_get(struct rp_cache *cache, const struct rp_plan_request *request,
                                    struct rp_error *error);
void rp_cache_put(struct rp_cached_plan *entry);

/* True if the outcome of preparing is there to read. If not, it is prepared away from the event loop, and
 * then the letter is posted. Call it on the letter's loop, and always with the same `chunk_rows` for one
 * plan. */
bool rp_cache_prepare(struct rp_cached_plan *entry, uint64_t chunk_rows, struct rp_letter *prepared);
