#include "daemon/engine/scheduler.h"

#include "daemon/engine/choice.h"

/* What a small chunk reads with its streamed operands, holds at its widest step, or writes: a few
 * microseconds of a GPU's bus. */
#define SMALL_BYTES (128 * RP_KIB)

void rp_scheduler_init(struct rp_scheduler *scheduler, const struct rp_devices *devices)
{
    *scheduler =
        (struct rp_scheduler){.devices = devices, .now_ns = rp_now_ns, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned number = 0; number < devices->count; number++) {
        const struct rp_device *device = devices->each[number];
        scheduler->lanes[number][false].depth = device->depth;
        scheduler->lanes[number][true].depth = device->small_depth;
        scheduler->sorts_by_size |= device->small_depth > 0;
    }
    rp_list_init(&scheduler->running);
    for (size_t size = 0; size < RP_COUNT(scheduler->by_size); size++)
        rp_list_init(&scheduler->by_size[size].turns);
}

void rp_queue_init(struct rp_queue *queue)
{
    for (size_t size = 0; size < RP_COUNT(queue->by_size); size++) {
        rp_list_init(&queue->by_size[size].turn);
        rp_list_init(&queue->by_size[size].tickets);
        queue->by_size[size].count = 0;
    }
}

static bool is_small(const struct rp_ticket *ticket)
{
    const struct rp_chunk *chunk = &ticket->chunk;
    const struct rp_plan *plan = ticket->route->plan;
    const uint64_t rows = chunk->before.span.count + chunk->input.span.count + chunk->after.span.count;
    uint64_t read = plan->load.length * rp_type_size(plan->load.type);
    for (size_t i = 0; i < plan->operand_count; i++)
        read += plan->operands[i].streamed_length * rp_type_size(plan->operands[i].type);
    return !plan->row_work && rows * rp_max(read, plan->widest_bytes) <= SMALL_BYTES;
}

static void join_queue(struct rp_rota *rota, struct rp_waiting *waiting, struct rp_ticket *ticket)
{
    rp_list_append(&waiting->tickets, &ticket->link);
    if (waiting->count++)
        return;
    rp_list_append(&rota->turns, &waiting->turn);
    rota->count++;
}

static void leave_queue(struct rp_rota *rota, struct rp_waiting *waiting, struct rp_ticket *ticket)
{
    rp_list_remove(&ticket->link);
    if (--waiting->count)
        return;
    rp_list_remove(&waiting->turn);
    rota->count--;
}

static void enter_lane(struct rp_scheduler *scheduler, struct rp_ticket *ticket, uint64_t now_ns)
{
    struct rp_lane *lane = rp_lane_for(scheduler, ticket->device, ticket->small);
    struct rp_pace *pace = ticket->route->paces ? &ticket->route->paces[ticket->device] : NULL;
    ticket->chunk.small = lane == &scheduler->lanes[ticket->device][true];
    ticket->started_ns = now_ns;
    ticket->expected_ns = pace ? rp_rate_ns(&pace->busy, ticket->chunk.count) : 0;
    ticket->lap.alone = !lane->count++;
    if (ticket->lap.alone) {
        lane->expected_ns = 0;
        lane->moved_ns = now_ns;
    }
    lane->expected_ns += ticket->expected_ns;
    if (pace)
        pace->running++;
    rp_list_append(&scheduler->running, &ticket->link);
}

static void leave_lane(struct rp_scheduler *scheduler, struct rp_ticket *ticket, uint64_t now_ns)
{
    struct rp_lane *lane = rp_lane_for(scheduler, ticket->device, ticket->small);
    lane->count--;
    lane->expected_ns -= ticket->expected_ns;
    ticket->lap.ns = (double)(now_ns - ticket->started_ns);
    ticket->lap.own_ns = (double)(now_ns - rp_max(lane->moved_ns, ticket->started_ns));
    lane->moved_ns = now_ns;
    rp_list_remove(&ticket->link);
    struct rp_pace *paces = ticket->route->paces;
    if (!paces)
        return;
    paces[ticket->device].running--;
    if (ticket->chunk.error.code == RP_OK)
        rp_pace_learn(paces, scheduler->devices->count, ticket->device, &ticket->lap);
}

static bool has_room(struct rp_scheduler *scheduler, bool small)
{
    for (unsigned device = 0; device < scheduler->devices->count; device++) {
        const struct rp_lane *lane = rp_lane_for(scheduler, device, small);
        if (lane->count < lane->depth)
            return true;
    }
    return false;
}

/* A client whose chunk waits for a better device keeps its place, and the next is asked. */
static struct rp_ticket *take_turn(struct rp_scheduler *scheduler, bool small, uint64_t now_ns)
{
    struct rp_rota *rota = &scheduler->by_size[small];
    if (!rota->count || !has_room(scheduler, small))
        return NULL;
    RP_LIST_EACH (turn, &rota->turns) {
        struct rp_waiting *waiting = RP_CONTAINER(turn, struct rp_waiting, turn);
        struct rp_ticket *ticket = RP_CONTAINER(waiting->tickets.next, struct rp_ticket, link);
        /* Many jobs of one chunk are like one of many, and each other client takes as many turns. */
        const uint64_t demand = (ticket->ahead > 1 ? ticket->ahead : waiting->count) * rota->count;
        if (!rp_choose_device(scheduler, ticket, demand, now_ns))
            continue;
        rp_list_remove(turn);
        rp_list_append(&rota->turns, turn);
        leave_queue(rota, waiting, ticket);
        enter_lane(scheduler, ticket, now_ns);
        scheduler->small_first = !small; /* for a device with one lane, which either size could keep full */
        return ticket;
    }
    return NULL;
}

/* The caller's own ticket may run on its thread, if it is the last of its job and has the device to itself.
 */
static void unlock_and_feed(struct rp_scheduler *scheduler, const struct rp_ticket *own, uint64_t now_ns)
{
    struct rp_ticket *started, **last = &started;
    while ((*last = take_turn(scheduler, scheduler->small_first, now_ns)) ||
           (*last = take_turn(scheduler, !scheduler->small_first, now_ns)))
        last = &(*last)->started_with;
    pthread_mutex_unlock(&scheduler->lock);

    while (started) {
        struct rp_ticket *ticket = started;
        struct rp_device *device = scheduler->devices->each[ticket->device];
        started = ticket->started_with;
        ticket->chunk.program = ticket->route->programs[ticket->device];
        if (ticket->equip)
            ticket->equip(ticket);
        if (ticket == own && ticket->lap.alone && ticket->ahead <= 1 && device->ops->run_at_once &&
            device->ops->run_at_once(device, &ticket->chunk))
            ticket->chunk.done(&ticket->chunk);
        else
            device->ops->submit(device, &ticket->chunk);
    }
}

/* On a device's thread, which so gets its next chunk without waiting for an event loop. */
static void chunk_done(struct rp_chunk *chunk)
{
    struct rp_ticket *ticket = RP_CONTAINER(chunk, struct rp_ticket, chunk);
    struct rp_scheduler *scheduler = ticket->scheduler;
    pthread_mutex_lock(&scheduler->lock);
    const uint64_t now_ns = scheduler->now_ns();
    leave_lane(scheduler, ticket, now_ns);
    unlock_and_feed(scheduler, NULL, now_ns);
    rp_post(ticket->finished);
}

void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket,
                         struct rp_letter *finished)
{
    ticket->chunk.done = chunk_done;
    ticket->small = scheduler->sorts_by_size && is_small(ticket);
    ticket->scheduler = scheduler;
    ticket->finished = finished;
    ticket->started_ns = 0;
    ticket->lap = (struct rp_lap){.rows = ticket->chunk.count};

    pthread_mutex_lock(&scheduler->lock);
    join_queue(&scheduler->by_size[ticket->small], &queue->by_size[ticket->small], ticket);
    unlock_and_feed(scheduler, ticket, scheduler->now_ns());
}

bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_queue *queue, struct rp_ticket *ticket)
{
    pthread_mutex_lock(&scheduler->lock);
    const bool queued = !ticket->started_ns;
    if (queued)
        leave_queue(&scheduler->by_size[ticket->small], &queue->by_size[ticket->small], ticket);
    pthread_mutex_unlock(&scheduler->lock);
    return queued;
}

uint64_t rp_scheduler_longest_run_ns(struct rp_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    const uint64_t longest =
        rp_list_empty(&scheduler->running)
            ? 0
            : scheduler->now_ns() - RP_CONTAINER(scheduler->running.next, struct rp_ticket, link)->started_ns;
    pthread_mutex_unlock(&scheduler->lock);
    return longest;
}
