#include "daemon/engine/memory/plan_cache.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/base/log.h"

/* Limits on the plans that no job is using. */
#define MAX_IDLE_PLANS 64
#define MAX_IDLE_BYTES (256 * RP_MIB)

/* There is a cost model for each power of two of rows. Class 0 is for chunks in a device's own memory. */
#define SIZE_CLASSES 24

bool rp_cache_init(struct rp_cache *cache, const struct rp_devices *devices, struct rp_error *error)
{
    *cache = (struct rp_cache){
        .devices = devices, .lock = PTHREAD_MUTEX_INITIALIZER, .evicting = PTHREAD_MUTEX_INITIALIZER};
    rp_list_init(&cache->entries);
    return rp_workers_init(&cache->workers, error);
}

static void free_entry(struct rp_cached_plan *entry)
{
    const struct rp_devices *devices = entry->cache->devices;
    for (unsigned number = 0; number < devices->count; number++)
        if (entry->programs[number])
            devices->each[number]->ops->release(devices->each[number], entry->programs[number]);
    rp_plan_free(entry->whole);
    free(entry->cost_models);
    free(entry);
}

static void free_entries(struct rp_link *entries)
{
    RP_LIST_EACH (link, entries)
        free_entry(RP_CONTAINER(link, struct rp_cached_plan, link));
}

void rp_cache_destroy(struct rp_cache *cache)
{
    rp_workers_destroy(&cache->workers);
    free_entries(&cache->entries);
}

static const struct rp_plan *part_of(const struct rp_plan *plan, size_t part)
{
    for (; plan && part; part--)
        plan = plan->rest;
    return plan;
}

static bool has_same_items(const struct rp_plan *plan, const struct rp_plan_request *request)
{
    const bool has_same_height = plan->is_sinogram ? !request->planes && request->shape.rank == 2
                                                   : plan->input.height == rp_request_height(request) &&
                                                         (plan->input.height > 0) == request->planes;
    return has_same_height && plan->input.length == request->length &&
           (!plan->gathers || plan->gathers->gather.planes == rp_request_items(request));
}

static bool same_request(const struct rp_cached_plan *entry, const struct rp_plan_request *request)
{
    const struct rp_plan *plan = entry->whole;
    return has_same_items(plan, request) && entry->slab.first == request->slab.first &&
           entry->slab.count == request->slab.count &&
           entry->interleaved_planes == request->interleaved_planes &&
           plan->input_transposed == request->input_transposed &&
           plan->result_transposed == request->result_transposed && plan->load.type == request->type &&
           entry->precision == request->precision && entry->edition == request->presets->edition &&
           !strcmp(entry->chain, request->chain);
}

/* With no plan to compare, it finds only one that has no operands. */
static struct rp_cached_plan *find(struct rp_cache *cache, const struct rp_plan_request *request, size_t part,
                                   const struct rp_plan *plan)
{
    struct rp_cached_plan *found = NULL;
    pthread_mutex_lock(&cache->lock);
    for (struct rp_link *link = cache->entries.previous; link != &cache->entries && !found;
         link = link->previous) {
        struct rp_cached_plan *entry = RP_CONTAINER(link, struct rp_cached_plan, link);
        if (same_request(entry, request) && entry->plan == part_of(entry->whole, part) &&
            (plan ? rp_plans_agree(plan, entry->whole) : !entry->whole->operand_count))
            found = entry;
    }
    if (found) {
        rp_list_remove(&found->link);
        rp_list_append(&cache->entries, &found->link);
        found->holders++;
    }
    pthread_mutex_unlock(&cache->lock);
    return found;
}

/* It joins the cache only if it comes to be prepared, so refused and explained jobs displace nothing. */
static struct rp_cached_plan *make_entry(struct rp_cache *cache, const struct rp_plan_request *request,
                                         size_t part, struct rp_plan *plan, struct rp_error *error)
{
    if (!part_of(plan, part)) {
        rp_error_set(error, RP_INVALID, "the job has an origin, but no step of its chain follows a total");
        return NULL;
    }
    const size_t chain_size = strlen(request->chain) + 1;
    struct rp_cached_plan *entry = malloc(sizeof *entry + chain_size);
    const unsigned count = cache->devices->count;
    struct rp_cost_model *cost_models = count > 1 ? calloc(count, SIZE_CLASSES * sizeof *cost_models) : NULL;
    if (!entry || (count > 1 && !cost_models)) {
        free(entry);
        free(cost_models);
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *entry = (struct rp_cached_plan){.whole = plan,
                                     .plan = part_of(plan, part),
                                     .cost_models = cost_models,
                                     .cache = cache,
                                     .holders = 1,
                                     .precision = request->precision,
                                     .slab = request->slab,
                                     .interleaved_planes = request->interleaved_planes,
                                     .edition = request->presets->edition};
    memcpy(entry->chain, request->chain, chain_size);
    rp_list_init(&entry->link);
    rp_list_init(&entry->waiting);
    return entry;
}

struct rp_cached_plan *rp_cache_get(struct rp_cache *cache, const struct rp_plan_request *request,
                                    size_t part, struct rp_error *error)
{
    /* Only the planner can tell what operands' shapes mean, so a job that has any is always planned
     * afresh. */
    struct rp_cached_plan *entry = request->offer_count ? NULL : find(cache, request, part, NULL);
    struct rp_plan *plan = entry ? NULL : rp_plan_make(request, error);
    if (!plan)
        return entry;
    if (!(entry = find(cache, request, part, plan)))
        entry = make_entry(cache, request, part, plan, error);
    if (!entry || entry->whole != plan)
        rp_plan_free(plan);
    return entry;
}

static uint64_t bytes_kept(const struct rp_cached_plan *entry)
{
    uint64_t bytes = 0;
    for (unsigned number = 0; number < entry->cache->devices->count; number++)
        bytes += entry->programs[number] ? entry->programs[number]->bytes : 0;
    return bytes;
}

/* Evicts the idle plans that are past the cache's limits, and all that have a program on a device in
 * `short_of_room`. Releasing a program may be as slow as preparing one, so this must not run on an event
 * loop. */
static void evict(struct rp_cache *cache, rp_device_set short_of_room)
{
    struct rp_link evicted;
    rp_list_init(&evicted);
    uint64_t plans = 0, bytes = 0;

    pthread_mutex_lock(&cache->evicting);
    pthread_mutex_lock(&cache->lock);
    for (struct rp_link *link = cache->entries.previous; link != &cache->entries;) {
        struct rp_cached_plan *entry = RP_CONTAINER(link, struct rp_cached_plan, link);
        link = link->previous;
        if (!entry->holders && (entry->prepared & short_of_room || ++plans > MAX_IDLE_PLANS ||
                                (bytes += bytes_kept(entry)) > MAX_IDLE_BYTES)) {
            rp_list_remove(&entry->link);
            rp_list_append(&evicted, &entry->link);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    free_entries(&evicted);
    pthread_mutex_unlock(&cache->evicting);
}

static void trim(struct rp_task *task)
{
    struct rp_cache *cache = RP_CONTAINER(task, struct rp_cache, trimming);
    pthread_mutex_lock(&cache->lock);
    cache->trimming_queued = false;
    pthread_mutex_unlock(&cache->lock);
    evict(cache, 0);
}

void rp_cache_put(struct rp_cached_plan *entry)
{
    struct rp_cache *cache = entry->cache;
    pthread_mutex_lock(&cache->lock);
    const bool idle = --entry->holders == 0, forgotten = idle && rp_list_empty(&entry->link);
    if (idle && !forgotten && !cache->trimming_queued && bytes_kept(entry) > MAX_IDLE_BYTES) {
        cache->trimming_queued = true;
        cache->trimming.run = trim;
        rp_workers_submit(&cache->workers, &cache->trimming);
    }
    pthread_mutex_unlock(&cache->lock);
    if (forgotten)
        free_entry(entry);
}

void rp_cache_make_room(struct rp_cache *cache, unsigned device)
{
    evict(cache, rp_only_device(device));
}

/* One attempt at one device's program. */
struct preparation {
    struct rp_task task;
    struct rp_cached_plan *entry;
    unsigned device;
};

/* Under the lock. A failure is not remembered: the next job tries afresh. */
static void record_outcome(struct rp_cached_plan *entry, unsigned device, struct rp_program *program,
                           const struct rp_error *error)
{
    if (!program && entry->cache->devices->count > 1 && !rp_set_has(entry->has_failed, device))
        rp_log(RP_WARNING, "%s cannot take part in a chain: %s", entry->cache->devices->each[device]->name,
               error->message);
    entry->programs[device] = program;
    entry->preparing &= ~rp_only_device(device);
    *(program ? &entry->prepared : &entry->has_failed) |= rp_only_device(device);
    if (!entry->prepared && !entry->preparing)
        rp_list_remove(&entry->link);

    RP_LIST_EACH (link, &entry->waiting) {
        struct rp_program_wait *wait = RP_CONTAINER(link, struct rp_program_wait, message.link);
        if (!rp_set_has(wait->devices, device) || (!program && wait->devices & entry->preparing))
            continue;
        wait->error = *error;
        rp_list_remove(link);
        rp_post(&wait->message);
    }
}

static struct rp_program *make_program(const struct rp_cached_plan *entry, unsigned number,
                                       struct rp_error *error)
{
    struct rp_device *device = entry->cache->devices->each[number];
    struct rp_program *program = device->ops->prepare(device, entry->plan, entry->chunk_rows, error);
    if (program)
        error->code = RP_OK;
    return program;
}

static void prepare_slowly(struct rp_cached_plan *entry, unsigned device)
{
    struct rp_cache *cache = entry->cache;
    struct rp_error error;
    struct rp_program *program = make_program(entry, device, &error);
    if (!program && error.code == RP_BUSY) {
        rp_cache_make_room(cache, device);
        program = make_program(entry, device, &error);
    }
    pthread_mutex_lock(&cache->lock);
    record_outcome(entry, device, program, &error);
    pthread_mutex_unlock(&cache->lock);
}

static void prepare(struct rp_task *task)
{
    struct preparation *preparation = RP_CONTAINER(task, struct preparation, task);
    struct rp_cached_plan *entry = preparation->entry;
    evict(entry->cache, 0);
    if (!entry->programs[preparation->device])
        prepare_slowly(entry, preparation->device);
    rp_cache_put(entry);
    free(preparation);
}

/* Under the lock. It saves a small job two thread switches. If it fails, `prepare` tries again and reports
 * the error. */
static void prepare_if_quick(struct rp_cached_plan *entry, unsigned number)
{
    const struct rp_device *device = entry->cache->devices->each[number];
    if (!device->ops->prepares_at_once || !device->ops->prepares_at_once(device, entry->plan))
        return;
    struct rp_error error;
    struct rp_program *program = make_program(entry, number, &error);
    if (program)
        record_outcome(entry, number, program, &error);
}

/* Under the lock. */
static void start_preparing(struct rp_cached_plan *entry, unsigned device)
{
    struct preparation *preparation = malloc(sizeof *preparation);
    if (!preparation) {
        if (!entry->programs[device])
            record_outcome(entry, device, NULL, &(struct rp_error){RP_FAILED, "out of memory"});
        return;
    }
    *preparation = (struct preparation){.task.run = prepare, .entry = entry, .device = device};
    entry->holders++;
    rp_workers_submit(&entry->cache->workers, &preparation->task);
}

bool rp_cache_prepare(struct rp_cached_plan *entry, uint64_t chunk_rows, struct rp_program_wait *wait)
{
    struct rp_cache *cache = entry->cache;
    pthread_mutex_lock(&cache->lock);
    if (rp_list_empty(&entry->link)) {
        entry->chunk_rows = chunk_rows;
        rp_list_append(&cache->entries, &entry->link);
    }
    const rp_device_set lacking = wait->devices & ~entry->prepared & ~entry->preparing;
    entry->preparing |= lacking;
    for (unsigned device = 0; lacking >> device; device++)
        if (rp_set_has(lacking, device))
            prepare_if_quick(entry, device);
    const bool ready = wait->devices & entry->prepared;
    if (!ready)
        rp_list_append(&entry->waiting, &wait->message.link);
    /* A task is started even for a program prepared above, since it also evicts old plans. */
    for (unsigned device = 0; lacking >> device; device++)
        if (rp_set_has(lacking, device))
            start_preparing(entry, device);
    pthread_mutex_unlock(&cache->lock);
    return ready;
}

struct rp_route rp_cache_route(struct rp_cached_plan *entry, rp_device_set allowed, uint64_t rows,
                               bool resident)
{
    const uint64_t size = resident ? 0 : rp_min(64 - (uint64_t)__builtin_clzll(rows | 1), SIZE_CLASSES - 1);
    return (struct rp_route){entry->plan, allowed, entry->programs,
                             entry->cost_models ? entry->cost_models + size * entry->cache->devices->count
                                                : NULL};
}
