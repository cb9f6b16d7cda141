#include "daemon/engine/scheduler.h"

void rp_scheduler_init(struct rp_scheduler *scheduler, struct rp_device *device)
{
    *scheduler = (struct rp_scheduler){.device = device, .lock = PTHREAD_MUTEX_INITIALIZER};
    rp_list_init(&scheduler->on_device);
    rp_list_init(&scheduler->turns);
}

void rp_queue_init(struct rp_queue *queue)
{
    rp_list_init(&queue->turn);
    rp_list_init(&queue->tickets);
}

static struct rp_ticket *take_turn(struct rp_scheduler *scheduler)
{
    if (scheduler->running == scheduler->device->depth || rp_list_empty(&scheduler->turns))
        return NULL;
    struct rp_queue *queue = RP_CONTAINER(rp_list_pop(&scheduler->turns), struct rp_queue, turn);
    struct rp_ticket *ticket = RP_CONTAINER(rp_list_pop(&queue->tickets), struct rp_ticket, link);
    if (!rp_list_empty(&queue->tickets))
        rp_list_append(&scheduler->turns, &queue->turn);
    scheduler->running++;
    ticket->started_ns = rp_now_ns();
    rp_list_append(&scheduler->on_device, &ticket->link);
    return ticket;
}

/* One chunk came or one ended, so at most one can start. */
static void unlock_and_feed(struct rp_scheduler *scheduler)
{
    struct rp_ticket *next = take_turn(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
    if (next)
        scheduler->device->ops->submit(scheduler->device, &next->chunk);
}

/* On the device's thread, which so gets its next chunk without waiting for an event loop. */
static void chunk_done(struct rp_chunk *chunk)
{
    struct rp_ticket *ticket = RP_CONTAINER(chunk, struct rp_ticket, chunk);
    struct rp_scheduler *scheduler = ticket->scheduler;
    pthread_mutex_lock(&scheduler->lock);
    scheduler->running--;
    rp_list_remove(&ticket->link);
    unlock_and_feed(scheduler);
    rp_post(ticket->finished);
}

void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket,
                         struct rp_letter *finished)
{
    ticket->chunk.done = chunk_done;
    ticket->scheduler = scheduler;
    ticket->finished = finished;
    ticket->started_ns = 0;

    pthread_mutex_lock(&scheduler->lock);
    if (rp_list_empty(&queue->tickets))
        rp_list_append(&scheduler->turns, &queue->turn);
    rp_list_append(&queue->tickets, &ticket->link);
    unlock_and_feed(scheduler);
}

bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket)
{
    pthread_mutex_lock(&scheduler->lock);
    const bool queued = !ticket->started_ns;
    if (queued)
        rp_list_remove(&ticket->link);
    if (rp_list_empty(&queue->tickets))
        rp_list_remove(&queue->turn);
    pthread_mutex_unlock(&scheduler->lock);
    return queued;
}

uint64_t rp_scheduler_longest_run_ns(struct rp_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    const uint64_t longest =
        scheduler->running
            ? rp_now_ns() - RP_CONTAINER(scheduler->on_device.next, struct rp_ticket, link)->started_ns
            : 0;
    pthread_mutex_unlock(&scheduler->lock);
    return longest;
}
