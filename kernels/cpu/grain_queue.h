/* The grains of one tier's chunks, first in and first out. They are numbered in the order that they were
 * offered, from chunk to chunk, so the queue is two counters, and a thread claims the oldest by moving one of
 * them. */
#pragma once

#include <stdatomic.h>

#include "kernels/cpu/subtotals.h"

/* A chunk in flight. */
struct rp_cpu_task {
    struct rp_cpu_work work;
    struct rp_subtotals *subtotals; /* under `total`, if there are several grains */
    uint64_t first_grain;
    atomic_uint_fast64_t end_grain; /* the only field that may be read without a claim on the task */
    atomic_uint_fast64_t unfinished, thread_ns;
    atomic_bool is_taken, lacked_memory, was_abandoned;
};

struct rp_grain_queue {
    struct rp_cpu_task *tasks;
    unsigned depth;
    atomic_uint_fast64_t offered, claimed;
};

struct rp_grain_claim {
    struct rp_cpu_task *task;
    uint64_t first_grain, grains;
};

static inline uint64_t rp_unclaimed_grains(struct rp_grain_queue *queue)
{
    const uint64_t claimed = queue->claimed; /* first, so that it cannot have passed the other */
    return queue->offered - claimed;
}

/* One thread at a time may call it. The chunk's task is free again once its is_taken is cleared. */
void rp_offer_grains(struct rp_grain_queue *queue, const struct rp_cpu_work *work);

/* Takes a few grains of one chunk, leaving some for each of so many threads. False if there are none. */
bool rp_claim_grains(struct rp_grain_queue *queue, unsigned threads, struct rp_grain_claim *claim);
