/* Sends chunks to the devices. Each client has a queue, and the queues are served round robin, one chunk at a
 * time. It is thread-safe. */
#pragma once

#include "daemon/engine/scheduling/lanes.h"
#include "daemon/engine/scheduling/submission.h"

/* Where a device sets room aside for small chunks, they are scheduled apart from large ones. Each `by_size`
 * array is indexed by whether it is for small chunks. */

/* The clients that have chunks waiting. */
struct rp_round_robin {
    struct rp_link turns;
    unsigned count;
};

/* One client's waiting chunks of one size. */
struct rp_backlog {
    struct rp_link turn, submissions;
    unsigned count;
};

struct rp_scheduler {
    const struct rp_devices *devices;
    uint64_t (*now_ns)(void);
    bool sorts_by_size;
    pthread_mutex_t lock;
    struct rp_link running; /* submissions, the oldest first */
    struct rp_round_robin by_size[2];
    bool small_first;
    struct rp_lanes lanes;
};

struct rp_queue {
    struct rp_backlog by_size[2];
};

void rp_scheduler_init(struct rp_scheduler *scheduler, const struct rp_devices *devices);
void rp_queue_init(struct rp_queue *queue);

/* Posts `finished` when a device is done with the chunk. */
void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue,
                         struct rp_submission *submission, struct rp_message *finished);

/* Takes the chunk out of its queue. False if it is too late: a device has it, and the message will come. */
bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_queue *queue,
                           struct rp_submission *submission);

/* How long the oldest chunk on any device has been there; 0 if there is none. */
uint64_t rp_scheduler_longest_run_ns(struct rp_scheduler *scheduler);
