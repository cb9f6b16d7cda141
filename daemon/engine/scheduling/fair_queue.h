/* Orders the clients that have chunks waiting by the device time that each has used, the least first. This is
 * start-time fair queueing. It takes no lock. */
#pragma once

#include <stdint.h>

#include "common/list.h"

struct rp_fair_queue {
    struct rp_link turns; /* backlogs, in the order in which to serve them */
    unsigned count;
    uint64_t clock_ns; /* what the client last served had used. One that was idle starts from here */
};

/* One client's waiting chunks of one tier, and its account. */
struct rp_backlog {
    struct rp_link turn, chunks;
    unsigned count;
    uint64_t used_ns;
    uint64_t turn_ns; /* used_ns when it took its place among the turns */
    uint64_t last_chunk_ns;
};

void rp_fair_queue_init(struct rp_fair_queue *queue);
void rp_backlog_init(struct rp_backlog *backlog);

void rp_fair_queue_add(struct rp_fair_queue *queue, struct rp_backlog *backlog, struct rp_link *chunk);
void rp_fair_queue_remove(struct rp_fair_queue *queue, struct rp_backlog *backlog, struct rp_link *chunk);

/* Removes the backlog's first chunk, to run it. A client has many chunks running before any has a time, so it
 * is charged in advance what its last one used. Returns that charge. */
uint64_t rp_fair_queue_serve(struct rp_fair_queue *queue, struct rp_backlog *backlog);

/* Replaces a charge by the time that the chunk did use. */
void rp_backlog_settle(struct rp_backlog *backlog, uint64_t charged_ns, uint64_t used_ns);
