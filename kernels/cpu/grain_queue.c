#include "kernels/cpu/grain_queue.h"

#include <assert.h>

/* A claim's first tile is not prefetched, so claims are long until the queue is nearly empty. */
#define MOST_GRAINS 4

void rp_offer_grains(struct rp_grain_queue *queue, const struct rp_cpu_work *work)
{
    struct rp_cpu_task *task = queue->tasks;
    while (task->is_taken) {
        task++;
        assert(task < queue->tasks + queue->depth && "more chunks than the device's depth");
    }
    const uint64_t grains = rp_divide_up(work->chunk->count, work->grain_rows);
    const bool is_shared_total = grains > 1 && work->chunk->program->plan->total;
    task->work = *work;
    task->first_grain = queue->offered;
    task->unfinished = grains;
    task->thread_ns = 0;
    task->is_taken = true;
    task->subtotals = is_shared_total ? rp_subtotals_make(work->chunk, grains) : NULL;
    task->lacked_memory = is_shared_total && !task->subtotals;
    task->was_abandoned = false;
    task->end_grain = task->first_grain + grains;
    queue->offered += grains;
}

/* The task that ends first after this grain. Those that are being replaced end before it or after all others.
 */
static struct rp_cpu_task *task_of(struct rp_grain_queue *queue, uint64_t grain, uint64_t *end)
{
    struct rp_cpu_task *found = NULL;
    *end = UINT64_MAX;
    for (struct rp_cpu_task *task = queue->tasks; task < queue->tasks + queue->depth; task++) {
        const uint64_t its_end = task->end_grain;
        if (its_end > grain && its_end < *end) {
            *end = its_end;
            found = task;
        }
    }
    return found;
}

/* If the exchange succeeds, the grain was unclaimed all along, and so its task was in place. */
bool rp_claim_grains(struct rp_grain_queue *queue, unsigned threads, struct rp_grain_claim *claim)
{
    uint64_t first = queue->claimed;
    for (uint64_t offered, end; (offered = queue->offered) > first;) {
        claim->task = task_of(queue, first, &end);
        const uint64_t share = rp_max(1, (offered - first) / (2 * (uint64_t)threads));
        claim->first_grain = first;
        claim->grains = rp_min(rp_min(share, MOST_GRAINS), end - first);
        if (atomic_compare_exchange_strong(&queue->claimed, &first, first + claim->grains))
            return true;
    }
    return false;
}
