/* The grains of one tier's chunks, the oldest first. They are numbered in the order that they were offered,
 * from chunk to chunk, and a thread claims some by advancing their chunk's counter. No number is used twice,
 * so that fails if the chunk has been replaced meanwhile. */
#pragma once

#include <stdatomic.h>

#include "kernels/cpu/device/scratch.h"
#include "kernels/cpu/device/subtotals.h"

/* A chunk in flight. */
struct rp_cpu_task {
    struct rp_cpu_work work;
    struct rp_subtotals *subtotals;  /* under `total`, if there are several grains */
    struct rp_cpu_scratch workspace; /* of a chunk that goes by passes */
    uint64_t workspace_loan;
    uint64_t first_grain; /* of this round */
    /* These may be read without a claim or a hold. `opening_grain` was the first of its first round. */
    atomic_uint_fast64_t opening_grain, next_grain, end_grain, loan;
    atomic_uint_fast64_t unfinished; /* grains and holds. Whoever takes it to 0 ends the round */
    atomic_uint_fast64_t thread_ns;
    atomic_bool is_taken, lacked_memory, was_abandoned;
};

struct rp_grain_queue {
    struct rp_cpu_task *tasks;
    unsigned depth;
    uint64_t offered;
    atomic_uint_fast64_t unclaimed; /* may be too high for a moment, but never too low */
};

struct rp_grain_claim {
    struct rp_cpu_task *task;
    uint64_t first_grain, grains;
    uint64_t loan; /* for their scratch. The claim's owner gives it back */
};

/* One thread at a time may call it. The chunk's task is free again once its is_taken is cleared. */
void rp_offer_grains(struct rp_grain_queue *queue, const struct rp_cpu_work *work);
/* The same, once a task's work has become its next round. It keeps its place in the queue. */
void rp_offer_round(struct rp_grain_queue *queue, struct rp_cpu_task *task);

/* Takes a few grains of one chunk, leaving some for each of so many threads. False if there are none. Chunks
 * that borrow are passed over while the budget has no room for the oldest of them. */
bool rp_claim_grains(struct rp_grain_queue *queue, unsigned threads, struct rp_budget *budget,
                     struct rp_grain_claim *claim);

/* If the task has unclaimed grains, keeps its chunk from ending, as one more unfinished grain would. */
bool rp_hold_waiting_task(struct rp_cpu_task *task);

/* Takes all of a held task's unclaimed grains, with no loan. False if there are none. */
bool rp_claim_rest(struct rp_grain_queue *queue, struct rp_cpu_task *task, struct rp_grain_claim *claim);
