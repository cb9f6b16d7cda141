#include "daemon/engine/memory/pool.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "common/text.h"

#define GRAIN (4 * RP_KIB)

/* A slot is small if the reserve could hold this many of it. */
#define SMALL_SLOTS 128

const struct rp_error rp_evicted = {
    RP_BUSY,
    "the job kept its room in the pool waiting on the client for over a second, while others needed it"};

static void init_zone(struct rp_zone *zone, uint8_t *begin, uint64_t size)
{
    zone->begin = begin;
    zone->size = size;
    rp_list_init(&zone->slots);
    rp_list_init(&zone->waiting);
    rp_list_init(&zone->stalls);
}

static uint8_t *map(uint64_t size, const char *purpose, struct rp_error *error)
{
    uint8_t *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        rp_error_set(error, RP_FAILED, "no room for %s of %s: %s", purpose, rp_bytes_text(size).text,
                     strerror(errno));
        return NULL;
    }
    madvise(memory, size, MADV_HUGEPAGE); /* a hint: fewer faults, and longer runs for the GPU's copies */
    return memory;
}

bool rp_pool_init(struct rp_pool *pool, uint64_t size, uint64_t overflow_size, struct rp_error *error)
{
    size = rp_round_up(size, 4 * GRAIN);
    uint8_t *memory = map(size, "a pool", error);
    if (!memory)
        return false;
    *pool = (struct rp_pool){.memory = memory, .size = size, .lock = PTHREAD_MUTEX_INITIALIZER};
    init_zone(&pool->reserve, memory, size / 4);
    init_zone(&pool->general, memory + size / 4, size - size / 4);
    init_zone(&pool->overflow, NULL, rp_max(overflow_size, size / 4));
    if (rp_workers_init(&pool->unmappers, error))
        return true;
    munmap(memory, size);
    return false;
}

void rp_pool_destroy(struct rp_pool *pool)
{
    rp_workers_destroy(&pool->unmappers);
    munmap(pool->memory, pool->size);
}

uint64_t rp_slot_size(uint64_t bytes)
{
    return rp_round_up(bytes, GRAIN);
}

static struct rp_zone *zone_for(struct rp_pool *pool, const struct rp_slot *slot)
{
    if (slot->overflows)
        return &pool->overflow;
    return slot->size <= pool->size / 4 / SMALL_SLOTS ? &pool->reserve : &pool->general;
}

static void request_eviction(struct rp_zone *zone)
{
    if (zone->evicting || rp_list_empty(&zone->waiting) || rp_list_empty(&zone->stalls))
        return;
    zone->evicting = true;
    rp_post(&RP_CONTAINER(rp_list_pop(&zone->stalls), struct rp_stalled_slot, link)->message);
}

/* Takes the lowest gap that fits, which is the one likeliest to be in cache. */
static bool place_in_arena(struct rp_zone *zone, struct rp_slot *slot)
{
    uint8_t *gap = zone->begin;
    struct rp_link *above = zone->slots.next;
    for (; above != &zone->slots; above = above->next) {
        const struct rp_slot *other = RP_CONTAINER(above, struct rp_slot, link);
        if ((uint64_t)(other->data - gap) >= slot->size)
            break;
        gap = other->data + other->size;
    }
    if ((uint64_t)(zone->begin + zone->size - gap) < slot->size)
        return false;
    slot->data = gap;
    rp_list_remove(&slot->link);
    rp_list_append(above, &slot->link);
    return true;
}

/* Its parts' alignment may take the largest row's slot past the zone's size, so one alone always has room. */
static bool place_in_overflow(const struct rp_zone *zone, struct rp_slot *slot)
{
    if (zone->used && zone->used + slot->size > zone->size)
        return false;
    rp_list_remove(&slot->link);
    return true;
}

static bool place(struct rp_zone *zone, struct rp_slot *slot)
{
    if (!(slot->overflows ? place_in_overflow(zone, slot) : place_in_arena(zone, slot)))
        return false;
    slot->zone = zone;
    zone->used += slot->size;
    return true;
}

static void grant_waiting(struct rp_zone *zone)
{
    RP_LIST_EACH (link, &zone->waiting) {
        struct rp_slot *slot = RP_CONTAINER(link, struct rp_slot, link);
        if (!place(zone, slot))
            return;
        rp_post(slot->granted);
    }
}

static bool place_in_turn(struct rp_zone *zone, struct rp_slot *slot)
{
    return rp_list_empty(&zone->waiting) && place(zone, slot);
}

bool rp_pool_take(struct rp_pool *pool, struct rp_slot *slot, struct rp_message *granted)
{
    struct rp_zone *zone = zone_for(pool, slot);
    slot->data = NULL;
    slot->zone = NULL;
    slot->granted = granted;
    rp_list_init(&slot->link);

    pthread_mutex_lock(&pool->lock);
    const bool placed =
        place_in_turn(zone, slot) || (zone == &pool->reserve && place_in_turn(&pool->general, slot));
    if (!placed) {
        rp_list_append(&zone->waiting, &slot->link);
        request_eviction(zone);
    }
    pthread_mutex_unlock(&pool->lock);
    return placed;
}

bool rp_slot_map(struct rp_slot *slot, struct rp_error *error)
{
    return !slot->overflows || (slot->data = map(slot->size, "a row", error));
}

bool rp_pool_withdraw(struct rp_pool *pool, struct rp_slot *slot)
{
    pthread_mutex_lock(&pool->lock);
    const bool waiting = !slot->zone;
    if (waiting) {
        rp_list_remove(&slot->link);
        grant_waiting(zone_for(pool, slot));
    }
    pthread_mutex_unlock(&pool->lock);
    return waiting;
}

static void give_room(struct rp_pool *pool, struct rp_slot *slot)
{
    pthread_mutex_lock(&pool->lock);
    rp_list_remove(&slot->link);
    slot->zone->used -= slot->size;
    grant_waiting(slot->zone);
    pthread_mutex_unlock(&pool->lock);
}

/* Freeing a gigabyte of pages would hold up an I/O thread. The task lies in the memory that it frees. */
struct unmapping {
    struct rp_task task;
    struct rp_pool *pool;
    uint64_t size;
};

static void unmap(struct rp_task *task)
{
    struct unmapping *unmapping = RP_CONTAINER(task, struct unmapping, task);
    struct rp_pool *pool = unmapping->pool;
    struct rp_slot slot = {.size = unmapping->size, .zone = &pool->overflow};
    rp_list_init(&slot.link);
    munmap(unmapping, slot.size);
    give_room(pool, &slot);
}

void rp_pool_give(struct rp_pool *pool, struct rp_slot *slot)
{
    if (!slot->overflows || !slot->data) {
        give_room(pool, slot);
        return;
    }
    struct unmapping *unmapping = (struct unmapping *)slot->data;
    *unmapping = (struct unmapping){.task.run = unmap, .pool = pool, .size = slot->size};
    rp_workers_submit(&pool->unmappers, &unmapping->task);
}

void rp_pool_report_stall(struct rp_pool *pool, struct rp_stalled_slot *stall)
{
    struct rp_zone *zone = stall->zone;
    pthread_mutex_lock(&pool->lock);
    struct rp_link *later = &zone->stalls;
    while (later->previous != &zone->stalls &&
           RP_CONTAINER(later->previous, struct rp_stalled_slot, link)->since_ns > stall->since_ns)
        later = later->previous;
    rp_list_append(later, &stall->link);
    request_eviction(zone);
    pthread_mutex_unlock(&pool->lock);
}

bool rp_pool_withdraw_stall(struct rp_pool *pool, struct rp_stalled_slot *stall)
{
    pthread_mutex_lock(&pool->lock);
    const bool listed = !rp_list_empty(&stall->link);
    rp_list_remove(&stall->link);
    pthread_mutex_unlock(&pool->lock);
    return listed;
}

void rp_pool_eviction_done(struct rp_pool *pool, struct rp_stalled_slot *stall)
{
    pthread_mutex_lock(&pool->lock);
    stall->zone->evicting = false;
    request_eviction(stall->zone);
    pthread_mutex_unlock(&pool->lock);
}

uint64_t rp_pool_used(struct rp_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    const uint64_t used = pool->general.used + pool->reserve.used;
    pthread_mutex_unlock(&pool->lock);
    return used;
}

uint64_t rp_pool_overflow_used(struct rp_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    const uint64_t used = pool->overflow.used;
    pthread_mutex_unlock(&pool->lock);
    return used;
}
