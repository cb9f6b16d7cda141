/* The pool: one arena, from which chunks' slots are cut, and an overflow for rows that are too large for it.
 * It is thread-safe. */
#pragma once

#include "common/error.h"
#include "daemon/base/mailbox.h"
#include "daemon/base/workers.h"

/* A part of the pool with its own queue. */
struct rp_zone {
    uint8_t *begin; /* NULL in the overflow */
    uint64_t size, used;
    struct rp_link slots;   /* in the arena, by address; the gaps between them are the free room */
    struct rp_link waiting; /* first come, first served, so that a large slot is not starved */
    struct rp_link stalls;  /* of rp_stalled_slot, the oldest first */
    bool evicting;          /* a stalled slot's owner has been asked to free it, and has not answered */
};

struct rp_pool {
    uint8_t *memory;
    uint64_t size; /* of the arena */
    pthread_mutex_t lock;
    /* The reserve is a quarter of the pool that takes only small slots, so large jobs cannot delay small
     * ones. When it is full, small slots use spare room in the general zone. */
    struct rp_zone general, reserve;
    /* Each slot of the overflow is a mapping of its own, so it takes no memory while it is idle. */
    struct rp_zone overflow;
    struct rp_workers unmappers;
};

struct rp_slot {
    uint8_t *data; /* aligned to a page */
    uint64_t size;
    bool overflows;
    struct rp_zone *zone; /* NULL until it has its room */
    struct rp_link link;
    struct rp_message *granted;
};

/* How long a slot may wait on its peer while others wait for room, and what its job is then told. */
#define RP_STALL_GRACE_NS (1000 * RP_NS_PER_MS)
extern const struct rp_error rp_evicted;

/* No peer could fill a slot of the overflow in that time, so its wait starts afresh whenever this much has
 * passed. */
#define RP_STALL_PROGRESS_BYTES (4 * RP_MIB)

/* A slot that has waited too long on its peer. Its message asks the owner to evict it, and is posted if
 * another slot needs room in its zone. */
struct rp_stalled_slot {
    uint64_t since_ns;
    struct rp_message message;
    struct rp_link link;
    struct rp_zone *zone;
};

bool rp_pool_init(struct rp_pool *pool, uint64_t size, uint64_t overflow_size, struct rp_error *error);
void rp_pool_destroy(struct rp_pool *pool);

/* What a slot for so many bytes takes from the pool. */
uint64_t rp_slot_size(uint64_t bytes);

/* Finds room for `slot->size`, which is at most half the arena unless the slot overflows. If there is none
 * yet it returns false, and posts `granted` once there is. */
bool rp_pool_take(struct rp_pool *pool, struct rp_slot *slot, struct rp_message *granted);

/* Call it once the slot has its room. It fails only in the overflow, and the room must still be given back.
 */
bool rp_slot_map(struct rp_slot *slot, struct rp_error *error);

/* Stops waiting. False if it is too late: the slot has its room, and the message is on its way. */
bool rp_pool_withdraw(struct rp_pool *pool, struct rp_slot *slot);

void rp_pool_give(struct rp_pool *pool, struct rp_slot *slot);

void rp_pool_report_stall(struct rp_pool *pool, struct rp_stalled_slot *stall);

/* False if it is too late: the message is on its way. */
bool rp_pool_withdraw_stall(struct rp_pool *pool, struct rp_stalled_slot *stall);

/* Answers that message, once the slot is freed or no longer stalled. Only then is the next owner asked. */
void rp_pool_eviction_done(struct rp_pool *pool, struct rp_stalled_slot *stall);

/* The bytes in slots: of the arena, and of the overflow. */
uint64_t rp_pool_used(struct rp_pool *pool);
uint64_t rp_pool_overflow_used(struct rp_pool *pool);
