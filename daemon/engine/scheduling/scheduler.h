/* Sends chunks to the devices. Each tier of chunks is scheduled apart, and within one the client that has
 * used the least time goes next. It is thread-safe. */
#pragma once

#include "daemon/engine/scheduling/lanes.h"
#include "daemon/engine/scheduling/submission.h"

struct rp_scheduler {
    const struct rp_devices *devices;
    uint64_t (*now_ns)(void);
    bool has_tier[RP_TIER_COUNT]; /* some device has a lane for it */
    pthread_mutex_t lock;
    struct rp_link running; /* submissions, the oldest first */
    struct rp_fair_queue waiting[RP_TIER_COUNT];
    enum rp_tier last_served;
    struct rp_lanes lanes;
};

/* One client's. It outlives its chunks. */
struct rp_queue {
    struct rp_backlog backlogs[RP_TIER_COUNT];
};

void rp_scheduler_init(struct rp_scheduler *scheduler, const struct rp_devices *devices);
void rp_queue_init(struct rp_queue *queue);

/* Posts `finished` when a device is done with the chunk. */
void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue,
                         struct rp_submission *submission, struct rp_message *finished);

/* Takes the chunk out of its queue. False if a device has it: it is then cancelled there, and the message
 * will come. */
bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_submission *submission);

/* The longest that any chunk has been on a device with no sign of progress; 0 if there is none. */
uint64_t rp_scheduler_longest_stall_ns(struct rp_scheduler *scheduler);
