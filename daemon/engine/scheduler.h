/* Feeds the device. Each client has a queue, and the queues take turns by chunk. It is safe across threads.
 */
#pragma once

#include "daemon/engine/mailbox.h"
#include "kernels/device.h"

/* Where the device has room set aside for small chunks, those take turns among themselves. So there are two
 * of each of these, indexed by rp_chunk.small. */
struct rp_rota {
    unsigned room;        /* for more chunks on the device */
    struct rp_link turns; /* the clients that have some waiting */
};

struct rp_waiting {
    struct rp_link turn, tickets;
};

struct rp_scheduler {
    struct rp_device *device;
    pthread_mutex_t lock;
    struct rp_link on_device; /* tickets, the oldest first */
    struct rp_rota by_size[2];
};

struct rp_queue {
    struct rp_waiting by_size[2];
};

/* A chunk's place in a queue. */
struct rp_ticket {
    struct rp_chunk chunk;
    struct rp_link link;
    struct rp_scheduler *scheduler;
    struct rp_letter *finished;
    uint64_t started_ns; /* 0 while it is in its queue */
};

void rp_scheduler_init(struct rp_scheduler *scheduler, struct rp_device *device);
void rp_queue_init(struct rp_queue *queue);

/* Posts `finished` when the device is done with the chunk. */
void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket,
                         struct rp_letter *finished);

/* Takes the chunk out of its queue. False if it is too late: the device has it, and the letter will come. */
bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket);

/* How long the device has had its oldest chunk; 0 if it has none. */
uint64_t rp_scheduler_longest_run_ns(struct rp_scheduler *scheduler);
