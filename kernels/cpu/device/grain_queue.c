#include "kernels/cpu/device/grain_queue.h"

#include <assert.h>

/* A claim's first tile is not prefetched, so claims are long until the queue is nearly empty. */
#define MOST_GRAINS 4

static uint64_t grains_of(const struct rp_cpu_work *work)
{
    return rp_divide_up(work->units, work->grain_units);
}

void rp_offer_round(struct rp_grain_queue *queue, struct rp_cpu_task *task)
{
    const struct rp_cpu_work *work = &task->work;
    const uint64_t grains = grains_of(work);
    task->first_grain = queue->offered;
    task->loan =
        work->mode == RP_BORROWING ? work->workspace_bytes : rp_cpu_scratch_loan(work->scratch_bytes);
    queue->offered += grains;
    queue->unclaimed += grains;
    /* In this order: the first lets the task be held, and the last lets it be claimed. */
    task->unfinished = grains;
    task->next_grain = task->first_grain;
    task->end_grain = queue->offered;
}

void rp_offer_grains(struct rp_grain_queue *queue, const struct rp_cpu_work *work)
{
    struct rp_cpu_task *task = queue->tasks;
    while (task->is_taken) {
        task++;
        assert(task < queue->tasks + queue->depth && "more chunks than the device's depth");
    }
    const bool is_shared_total =
        work->mode == RP_BY_ROWS && grains_of(work) > 1 && work->chunk->program->plan->total;
    task->work = *work;
    task->opening_grain = queue->offered;
    task->thread_ns = 0;
    task->is_taken = true;
    task->subtotals = is_shared_total ? rp_subtotals_make(work->chunk, grains_of(work)) : NULL;
    task->lacked_memory = is_shared_total && !task->subtotals;
    task->was_abandoned = false;
    rp_offer_round(queue, task);
}

/* If the counter has not moved by the time that `take` advances it, all this was read from one chunk. */
static bool find_unclaimed(struct rp_cpu_task *task, struct rp_grain_claim *claim)
{
    const uint64_t next = task->next_grain, end = task->end_grain;
    if (next >= end)
        return false;
    *claim = (struct rp_grain_claim){task, next, end - next, task->loan};
    return true;
}

static bool take(struct rp_grain_queue *queue, const struct rp_grain_claim *claim)
{
    uint64_t next = claim->first_grain;
    if (!atomic_compare_exchange_strong(&claim->task->next_grain, &next, next + claim->grains))
        return false;
    queue->unclaimed -= claim->grains;
    return true;
}

static bool find_oldest(struct rp_grain_queue *queue, bool may_borrow, struct rp_grain_claim *oldest)
{
    *oldest = (struct rp_grain_claim){0};
    uint64_t earliest = UINT64_MAX;
    for (struct rp_cpu_task *task = queue->tasks; task < queue->tasks + queue->depth; task++) {
        struct rp_grain_claim claim;
        if (find_unclaimed(task, &claim) && task->opening_grain < earliest && (may_borrow || !claim.loan)) {
            *oldest = claim;
            earliest = task->opening_grain;
        }
    }
    return oldest->task;
}

bool rp_claim_grains(struct rp_grain_queue *queue, unsigned threads, struct rp_budget *budget,
                     struct rp_grain_claim *claim)
{
    for (bool may_borrow = true; find_oldest(queue, may_borrow, claim);) {
        if (!rp_budget_try_loan(budget, claim->loan)) {
            may_borrow = false;
            continue;
        }
        const uint64_t share = rp_max(1, queue->unclaimed / (2 * (uint64_t)threads));
        claim->grains = rp_min(rp_min(share, MOST_GRAINS), claim->grains);
        if (take(queue, claim))
            return true;
        rp_budget_give(budget, claim->loan, RP_LENT);
    }
    return false;
}

bool rp_hold_waiting_task(struct rp_cpu_task *task)
{
    struct rp_grain_claim waiting;
    if (!find_unclaimed(task, &waiting))
        return false;
    for (uint64_t unfinished = task->unfinished; unfinished > 0;)
        if (atomic_compare_exchange_weak(&task->unfinished, &unfinished, unfinished + 1))
            return true;
    return false;
}

bool rp_claim_rest(struct rp_grain_queue *queue, struct rp_cpu_task *task, struct rp_grain_claim *claim)
{
    while (find_unclaimed(task, claim)) {
        claim->loan = 0;
        if (take(queue, claim))
            return true;
    }
    return false;
}
