/* The pool: one arena, from which every chunk's slot is cut. It is thread-safe. */
#pragma once

#include "common/error.h"
#include "daemon/base/mailbox.h"

/* A part of the arena with its own queue. */
struct rp_zone {
    uint8_t *begin, *end;
    struct rp_link slots;   /* in use, by address; the gaps between them are the free room */
    struct rp_link waiting; /* first come, first served, so that a large slot is not starved */
    struct rp_link stalls;  /* of rp_stalled_slot, the oldest first */
    bool evicting;          /* a stalled slot's owner has been asked to free it, and has not answered */
};

struct rp_pool {
    uint8_t *memory;
    uint64_t size;
    pthread_mutex_t lock;
    uint64_t used;
    /* The reserve is a quarter of the pool that takes only small slots, so large jobs cannot delay small
     * ones. When it is full, small slots use spare room in the general zone. */
    struct rp_zone general, reserve;
};

struct rp_slot {
    uint8_t *data; /* aligned to a page */
    uint64_t size;
    struct rp_link link;
    struct rp_message *granted;
};

static inline bool rp_zone_has(const struct rp_zone *zone, const struct rp_slot *slot)
{
    return slot->data >= zone->begin && slot->data < zone->end;
}

/* How long a slot may wait on its peer while others wait for room, and what its job is then told. */
#define RP_STALL_GRACE_NS (1000 * RP_NS_PER_MS)
extern const struct rp_error rp_evicted;

/* A slot that has waited too long on its peer. Its message asks the owner to evict it, and is posted if
 * another slot needs room in its zone. */
struct rp_stalled_slot {
    uint64_t since_ns;
    struct rp_message message;
    struct rp_link link;
    struct rp_zone *zone;
};

bool rp_pool_init(struct rp_pool *pool, uint64_t size, struct rp_error *error);
void rp_pool_destroy(struct rp_pool *pool);

/* What a slot for so many bytes takes from the pool. */
uint64_t rp_slot_size(uint64_t bytes);

/* Finds room for `slot->size`, which is at most half the pool. If there is none yet it returns false, and
 * posts `granted` once there is. */
bool rp_pool_take(struct rp_pool *pool, struct rp_slot *slot, struct rp_message *granted);

/* Stops waiting. False if it is too late: the slot has its room, and the message is on its way. */
bool rp_pool_withdraw(struct rp_pool *pool, struct rp_slot *slot);

void rp_pool_give(struct rp_pool *pool, struct rp_slot *slot);

void rp_pool_report_stall(struct rp_pool *pool, struct rp_stalled_slot *stall);

/* False if it is too late: the message is on its way. */
bool rp_pool_withdraw_stall(struct rp_pool *pool, struct rp_stalled_slot *stall);

/* Answers that message, once the slot is freed or no longer stalled. Only then is the next owner asked. */
void rp_pool_eviction_done(struct rp_pool *pool, struct rp_stalled_slot *stall);

uint64_t rp_pool_used(struct rp_pool *pool);
