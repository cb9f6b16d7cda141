/* Feeds the devices. Each client has a queue, and the queues take turns by chunk. It is safe across threads.
 */
#pragma once

#include "daemon/engine/devices.h"
#include "daemon/engine/mailbox.h"
#include "daemon/engine/pace.h"

/* Where a device has room set aside for small chunks, those take turns among themselves. So there are two of
 * each of the next three, indexed by whether they are for small ones. */

/* The clients that have chunks waiting. */
struct rp_rota {
    struct rp_link turns;
    unsigned count;
};

/* One client's. */
struct rp_waiting {
    struct rp_link turn, tickets;
    unsigned count;
};

/* The chunks on one device. */
struct rp_lane {
    unsigned depth, count;
    double expected_ns; /* the sum of their costs */
    uint64_t moved_ns;  /* when one last ended, or the first began */
};

struct rp_scheduler {
    const struct rp_devices *devices;
    uint64_t (*now_ns)(void);
    bool sorts_by_size;
    pthread_mutex_t lock;
    struct rp_link running; /* tickets, the oldest first */
    struct rp_rota by_size[2];
    bool small_first;
    struct rp_lane lanes[RP_MAX_DEVICES][2];
};

struct rp_queue {
    struct rp_waiting by_size[2];
};

/* Where a job's chunks may go. The arrays are indexed by a device's number. */
struct rp_route {
    const struct rp_plan *plan;
    _Atomic rp_device_set allowed;        /* its owner may narrow it at any time */
    struct rp_program *_Atomic *programs; /* some allowed device has one; others may get theirs later */
    struct rp_pace *paces; /* under the scheduler's lock; may be NULL if one device is allowed */
};

/* A chunk's place in a queue. The owner fills the first part, but for the chunk's program. */
struct rp_ticket {
    struct rp_chunk chunk;
    const struct rp_route *route;
    uint64_t ahead; /* this chunk, and those of its job that could run while it does */
    bool early;     /* it has as many ahead as any chunk of its job, and so is the best to be late */
    /* If set, it is called on any thread once `device` is chosen, to fill in what depends on that. */
    void (*equip)(struct rp_ticket *ticket);

    struct rp_link link;
    struct rp_ticket *started_with; /* the next of those that one thread is about to submit */
    struct rp_scheduler *scheduler;
    struct rp_letter *finished;
    bool small;
    uint64_t started_ns; /* 0 while it is in its queue */
    unsigned device;
    double expected_ns;
    struct rp_lap lap;
};

static inline struct rp_lane *rp_lane_for(struct rp_scheduler *scheduler, unsigned device, bool small)
{
    struct rp_lane *lanes = scheduler->lanes[device];
    return &lanes[small && lanes[true].depth];
}

void rp_scheduler_init(struct rp_scheduler *scheduler, const struct rp_devices *devices);
void rp_queue_init(struct rp_queue *queue);

/* Posts `finished` when a device is done with the chunk. */
void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket,
                         struct rp_letter *finished);

/* Takes the chunk out of its queue. False if it is too late: a device has it, and the letter will come. */
bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket);

/* How long the oldest chunk on any device has been there; 0 if there is none. */
uint64_t rp_scheduler_longest_run_ns(struct rp_scheduler *scheduler);
