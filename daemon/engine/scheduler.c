#include "daemon/engine/scheduler.h"

/* What a small chunk reads, holds at its widest step, or writes: a few microseconds of a GPU's bus. */
#define SMALL_BYTES (128 * RP_KIB)

void rp_scheduler_init(struct rp_scheduler *scheduler, struct rp_device *device)
{
    *scheduler = (struct rp_scheduler){
        .device = device,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .by_size = {[false].room = device->depth, [true].room = device->small_depth},
    };
    rp_list_init(&scheduler->on_device);
    for (size_t size = 0; size < RP_COUNT(scheduler->by_size); size++)
        rp_list_init(&scheduler->by_size[size].turns);
}

void rp_queue_init(struct rp_queue *queue)
{
    for (size_t size = 0; size < RP_COUNT(queue->by_size); size++) {
        rp_list_init(&queue->by_size[size].turn);
        rp_list_init(&queue->by_size[size].tickets);
    }
}

static bool is_small(const struct rp_chunk *chunk)
{
    const struct rp_plan *plan = chunk->program->plan;
    const uint64_t rows = chunk->before.span.count + chunk->input.span.count + chunk->after.span.count;
    return !plan->row_work &&
           rows * rp_max(plan->load.length * rp_type_size(plan->load.type), plan->widest_bytes) <=
               SMALL_BYTES;
}

static struct rp_ticket *take_turn(struct rp_scheduler *scheduler, struct rp_rota *rota)
{
    if (!rota->room || rp_list_empty(&rota->turns))
        return NULL;
    struct rp_waiting *waiting = RP_CONTAINER(rp_list_pop(&rota->turns), struct rp_waiting, turn);
    struct rp_ticket *ticket = RP_CONTAINER(rp_list_pop(&waiting->tickets), struct rp_ticket, link);
    if (!rp_list_empty(&waiting->tickets))
        rp_list_append(&rota->turns, &waiting->turn);
    rota->room--;
    ticket->started_ns = rp_now_ns();
    rp_list_append(&scheduler->on_device, &ticket->link);
    return ticket;
}

/* One chunk came or one ended, so at most one can start. */
static void unlock_and_feed(struct rp_scheduler *scheduler, struct rp_rota *rota)
{
    struct rp_ticket *next = take_turn(scheduler, rota);
    pthread_mutex_unlock(&scheduler->lock);
    if (next)
        scheduler->device->ops->submit(scheduler->device, &next->chunk);
}

/* On the device's thread, which so gets its next chunk without waiting for an event loop. */
static void chunk_done(struct rp_chunk *chunk)
{
    struct rp_ticket *ticket = RP_CONTAINER(chunk, struct rp_ticket, chunk);
    struct rp_scheduler *scheduler = ticket->scheduler;
    struct rp_rota *rota = &scheduler->by_size[chunk->small];
    pthread_mutex_lock(&scheduler->lock);
    rota->room++;
    rp_list_remove(&ticket->link);
    unlock_and_feed(scheduler, rota);
    rp_post(ticket->finished);
}

void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket,
                         struct rp_letter *finished)
{
    ticket->chunk.done = chunk_done;
    ticket->chunk.small = scheduler->device->small_depth && is_small(&ticket->chunk);
    ticket->scheduler = scheduler;
    ticket->finished = finished;
    ticket->started_ns = 0;
    struct rp_rota *rota = &scheduler->by_size[ticket->chunk.small];
    struct rp_waiting *waiting = &queue->by_size[ticket->chunk.small];

    pthread_mutex_lock(&scheduler->lock);
    if (rp_list_empty(&waiting->tickets))
        rp_list_append(&rota->turns, &waiting->turn);
    rp_list_append(&waiting->tickets, &ticket->link);
    unlock_and_feed(scheduler, rota);
}

bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket)
{
    struct rp_waiting *waiting = &queue->by_size[ticket->chunk.small];
    pthread_mutex_lock(&scheduler->lock);
    const bool queued = !ticket->started_ns;
    if (queued)
        rp_list_remove(&ticket->link);
    if (rp_list_empty(&waiting->tickets))
        rp_list_remove(&waiting->turn);
    pthread_mutex_unlock(&scheduler->lock);
    return queued;
}

uint64_t rp_scheduler_longest_run_ns(struct rp_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    const uint64_t longest =
        rp_list_empty(&scheduler->on_device)
            ? 0
            : rp_now_ns() - RP_CONTAINER(scheduler->on_device.next, struct rp_ticket, link)->started_ns;
    pthread_mutex_unlock(&scheduler->lock);
    return longest;
}
