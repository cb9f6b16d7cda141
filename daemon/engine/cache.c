#include "daemon/engine/cache.h"

#include <stdlib.h>
#include <string.h>

/* What is kept for no job in hand. */
#define MOST_IDLE_PLANS 64
#define MOST_IDLE_BYTES (256 * RP_MIB)

void rp_cache_init(struct rp_cache *cache, struct rp_device *device)
{
    *cache = (struct rp_cache){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
    rp_list_init(&cache->entries);
}

static void free_entry(struct rp_cached_plan *entry)
{
    struct rp_device *device = entry->cache->device;
    if (entry->program)
        device->ops->release(device, entry->program);
    rp_plan_free(entry->plan);
    free(entry);
}

static void free_entries(struct rp_link *entries)
{
    RP_LIST_EACH (link, entries)
        free_entry(RP_CONTAINER(link, struct rp_cached_plan, link));
}

void rp_cache_destroy(struct rp_cache *cache)
{
    free_entries(&cache->entries);
}

static bool same_request(const struct rp_cached_plan *entry, const struct rp_plan_request *request)
{
    return entry->plan->load.length == request->length && entry->plan->load.type == request->type &&
           entry->precision == request->precision && entry->edition == request->presets->edition &&
           !strcmp(entry->chain, request->chain);
}

/* With no plan to compare, it finds only one that has no operands. */
static struct rp_cached_plan *find(struct rp_cache *cache, const struct rp_plan_request *request,
                                   const struct rp_plan *plan)
{
    struct rp_cached_plan *found = NULL;
    pthread_mutex_lock(&cache->lock);
    for (struct rp_link *link = cache->entries.previous; link != &cache->entries && !found;
         link = link->previous) {
        struct rp_cached_plan *entry = RP_CONTAINER(link, struct rp_cached_plan, link);
        if (same_request(entry, request) &&
            (plan ? rp_plans_agree(plan, entry->plan) : !entry->plan->operand_count))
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
                                         struct rp_plan *plan, struct rp_error *error)
{
    const size_t chain_size = strlen(request->chain) + 1;
    struct rp_cached_plan *entry = malloc(sizeof *entry + chain_size);
    if (!entry) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *entry = (struct rp_cached_plan){.plan = plan,
                                     .cache = cache,
                                     .holders = 1,
                                     .precision = request->precision,
                                     .edition = request->presets->edition};
    memcpy(entry->chain, request->chain, chain_size);
    rp_list_init(&entry->link);
    rp_list_init(&entry->waiting);
    return entry;
}

struct rp_cached_plan *rp_cache_get(struct rp_cache *cache, const struct rp_plan_request *request,
                                    struct rp_error *error)
{
    /* Only the planner can tell what operands' shapes mean, so a job that has any is always planned afresh.
     */
    struct rp_cached_plan *entry = request->offer_count ? NULL : find(cache, request, NULL);
    struct rp_plan *plan = entry ? NULL : rp_plan_make(request, error);
    if (!plan)
        return entry;
    if (!(entry = find(cache, request, plan)))
        entry = make_entry(cache, request, plan, error);
    if (!entry || entry->plan != plan)
        rp_plan_free(plan);
    return entry;
}

void rp_cache_put(struct rp_cached_plan *entry)
{
    struct rp_cache *cache = entry->cache;
    pthread_mutex_lock(&cache->lock);
    const bool forgotten = --entry->holders == 0 && rp_list_empty(&entry->link);
    pthread_mutex_unlock(&cache->lock);
    if (forgotten)
        free_entry(entry);
}

/* Releasing a program may be as slow as preparing one, so this too runs away from the event loop. */
static void evict(struct rp_cache *cache)
{
    struct rp_link evicted;
    rp_list_init(&evicted);
    uint64_t plans = 0, bytes = 0;

    pthread_mutex_lock(&cache->lock);
    for (struct rp_link *link = cache->entries.previous; link != &cache->entries;) {
        struct rp_cached_plan *entry = RP_CONTAINER(link, struct rp_cached_plan, link);
        link = link->previous;
        if (!entry->holders &&
            (++plans > MOST_IDLE_PLANS || (bytes += entry->program->bytes) > MOST_IDLE_BYTES)) {
            rp_list_remove(&entry->link);
            rp_list_append(&evicted, &entry->link);
        }
    }
    pthread_mutex_unlock(&cache->lock);
    free_entries(&evicted);
}

static void prepare(uv_work_t *work)
{
    struct rp_cached_plan *entry = RP_CONTAINER(work, struct rp_cached_plan, work);
    struct rp_cache *cache = entry->cache;
    evict(cache);
    entry->program =
        cache->device->ops->prepare(cache->device, entry->plan, entry->chunk_rows, &entry->error);

    pthread_mutex_lock(&cache->lock);
    entry->stage = RP_PREPARED;
    if (!entry->program)
        rp_list_remove(&entry->link); /* the next job tries afresh */
    while (!rp_list_empty(&entry->waiting))
        rp_post(RP_CONTAINER(rp_list_pop(&entry->waiting), struct rp_letter, link));
    pthread_mutex_unlock(&cache->lock);
}

static void after_prepare(uv_work_t *work, int status)
{
    rp_cache_put(RP_CONTAINER(work, struct rp_cached_plan, work));
}

bool rp_cache_prepare(struct rp_cached_plan *entry, uint64_t chunk_rows, struct rp_letter *prepared)
{
    struct rp_cache *cache = entry->cache;
    pthread_mutex_lock(&cache->lock);
    const bool ready = entry->stage == RP_PREPARED;
    if (!ready)
        rp_list_append(&entry->waiting, &prepared->link);
    if (entry->stage == RP_PLANNED) {
        entry->stage = RP_PREPARING;
        entry->chunk_rows = chunk_rows;
        entry->holders++;
        rp_list_append(&cache->entries, &entry->link);
        uv_queue_work(prepared->mailbox->bell.loop, &entry->work, prepare, after_prepare);
    }
    pthread_mutex_unlock(&cache->lock);
    return ready;
}
