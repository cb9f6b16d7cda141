#include "daemon/engine/scheduling/fair_queue.h"

#include "common/util.h"

/* Clients this close are served in order of arrival. So among a crowd of small jobs a place is found at once.
 */
#define TIE_NS 100000

void rp_fair_queue_init(struct rp_fair_queue *queue)
{
    *queue = (struct rp_fair_queue){0};
    rp_list_init(&queue->turns);
}

void rp_backlog_init(struct rp_backlog *backlog)
{
    *backlog = (struct rp_backlog){0};
    rp_list_init(&backlog->chunks);
}

static void take_place(struct rp_fair_queue *queue, struct rp_backlog *backlog)
{
    backlog->turn_ns = backlog->used_ns;
    struct rp_link *next = &queue->turns;
    while (next->previous != &queue->turns &&
           RP_CONTAINER(next->previous, struct rp_backlog, turn)->turn_ns > backlog->turn_ns + TIE_NS)
        next = next->previous;
    rp_list_append(next, &backlog->turn);
}

void rp_fair_queue_add(struct rp_fair_queue *queue, struct rp_backlog *backlog, struct rp_link *chunk)
{
    rp_list_append(&backlog->chunks, chunk);
    if (backlog->count++)
        return;
    backlog->used_ns = rp_max(backlog->used_ns, queue->clock_ns);
    take_place(queue, backlog);
    queue->count++;
}

void rp_fair_queue_remove(struct rp_fair_queue *queue, struct rp_backlog *backlog, struct rp_link *chunk)
{
    rp_list_remove(chunk);
    if (--backlog->count)
        return;
    rp_list_remove(&backlog->turn);
    queue->count--;
}

uint64_t rp_fair_queue_serve(struct rp_fair_queue *queue, struct rp_backlog *backlog)
{
    queue->clock_ns = rp_max(queue->clock_ns, backlog->turn_ns);
    backlog->used_ns += backlog->last_chunk_ns;
    rp_fair_queue_remove(queue, backlog, backlog->chunks.next);
    if (backlog->count) {
        rp_list_remove(&backlog->turn);
        take_place(queue, backlog);
    }
    return backlog->last_chunk_ns;
}

void rp_backlog_settle(struct rp_backlog *backlog, uint64_t charged_ns, uint64_t used_ns)
{
    backlog->used_ns = backlog->used_ns - charged_ns + used_ns;
    backlog->last_chunk_ns = used_ns;
}
