#include "daemon/engine/scheduling/scheduler.h"

#include "daemon/engine/scheduling/device_choice.h"

/* The most that a small chunk reads with its streamed operands, holds at its widest step, or writes. It takes
 * a few microseconds on a GPU's bus. */
#define SMALL_BYTES (128 * RP_KIB)

void rp_scheduler_init(struct rp_scheduler *scheduler, const struct rp_devices *devices)
{
    *scheduler = (struct rp_scheduler){.devices = devices,
                                       .lanes.device_count = devices->count,
                                       .now_ns = rp_now_ns,
                                       .lock = PTHREAD_MUTEX_INITIALIZER};
    for (unsigned number = 0; number < devices->count; number++) {
        const struct rp_device *device = devices->each[number];
        scheduler->lanes.each[number][false].depth = device->depth;
        scheduler->lanes.each[number][true].depth = device->small_depth;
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
        rp_list_init(&queue->by_size[size].submissions);
        queue->by_size[size].count = 0;
    }
}

static bool is_small(const struct rp_submission *submission)
{
    const struct rp_chunk *chunk = &submission->chunk;
    const struct rp_plan *plan = submission->route->plan;
    const uint64_t rows = chunk->before.span.count + chunk->input.span.count + chunk->after.span.count;
    uint64_t read = plan->load.length * rp_type_size(plan->load.type);
    for (size_t i = 0; i < plan->operand_count; i++)
        read += plan->operands[i].streamed_length * rp_type_size(plan->operands[i].type);
    return rows * rp_max(read, plan->widest_bytes) <= SMALL_BYTES &&
           (double)rows * rp_row_cost_as_bytes(plan) <= SMALL_BYTES;
}

static void join_queue(struct rp_round_robin *round_robin, struct rp_backlog *backlog,
                       struct rp_submission *submission)
{
    rp_list_append(&backlog->submissions, &submission->link);
    if (backlog->count++)
        return;
    rp_list_append(&round_robin->turns, &backlog->turn);
    round_robin->count++;
}

static void leave_queue(struct rp_round_robin *round_robin, struct rp_backlog *backlog,
                        struct rp_submission *submission)
{
    rp_list_remove(&submission->link);
    if (--backlog->count)
        return;
    rp_list_remove(&backlog->turn);
    round_robin->count--;
}

static void enter_lane(struct rp_scheduler *scheduler, struct rp_submission *submission, uint64_t now_ns)
{
    struct rp_lane *lane = rp_lane_for(&scheduler->lanes, submission->device, submission->small);
    struct rp_cost_model *model =
        submission->route->cost_models ? &submission->route->cost_models[submission->device] : NULL;
    submission->chunk.small = lane == &scheduler->lanes.each[submission->device][true];
    submission->started_ns = now_ns;
    submission->expected_ns = model ? rp_rate_ns(&model->busy, submission->chunk.count) : 0;
    submission->measured.alone = !lane->count++;
    if (submission->measured.alone) {
        lane->expected_ns = 0;
        lane->moved_ns = now_ns;
    }
    lane->expected_ns += submission->expected_ns;
    if (model)
        model->running++;
    rp_list_append(&scheduler->running, &submission->link);
}

static void leave_lane(struct rp_scheduler *scheduler, struct rp_submission *submission, uint64_t now_ns)
{
    struct rp_lane *lane = rp_lane_for(&scheduler->lanes, submission->device, submission->small);
    lane->count--;
    lane->expected_ns -= submission->expected_ns;
    submission->measured.ns = (double)(now_ns - submission->started_ns);
    submission->measured.own_ns = (double)(now_ns - rp_max(lane->moved_ns, submission->started_ns));
    lane->moved_ns = now_ns;
    rp_list_remove(&submission->link);
    struct rp_cost_model *cost_models = submission->route->cost_models;
    if (!cost_models)
        return;
    cost_models[submission->device].running--;
    if (submission->chunk.error.code == RP_OK)
        rp_cost_update(cost_models, scheduler->devices->count, submission->device, &submission->measured);
}

static bool has_room(struct rp_scheduler *scheduler, bool small)
{
    for (unsigned device = 0; device < scheduler->devices->count; device++) {
        const struct rp_lane *lane = rp_lane_for(&scheduler->lanes, device, small);
        if (lane->count < lane->depth)
            return true;
    }
    return false;
}

/* A client whose chunk waits for a better device keeps its place, and the next is asked. */
static struct rp_submission *take_turn(struct rp_scheduler *scheduler, bool small, uint64_t now_ns)
{
    struct rp_round_robin *round_robin = &scheduler->by_size[small];
    if (!round_robin->count || !has_room(scheduler, small))
        return NULL;
    RP_LIST_EACH (turn, &round_robin->turns) {
        struct rp_backlog *backlog = RP_CONTAINER(turn, struct rp_backlog, turn);
        struct rp_submission *submission =
            RP_CONTAINER(backlog->submissions.next, struct rp_submission, link);
        /* Many jobs of one chunk are like one of many, and each other client takes as many turns. */
        const uint64_t demand =
            (submission->ahead > 1 ? submission->ahead : backlog->count) * round_robin->count;
        if (!rp_choose_device(&scheduler->lanes, submission, demand, now_ns))
            continue;
        rp_list_remove(turn);
        rp_list_append(&round_robin->turns, turn);
        leave_queue(round_robin, backlog, submission);
        enter_lane(scheduler, submission, now_ns);
        scheduler->small_first =
            !small; /* alternate, since either size alone could keep a device's only lane full */
        return submission;
    }
    return NULL;
}

/* Starts all the chunks that have room. The caller's own may run on this thread, if it is the last of its job
 * and the device is idle. */
static void unlock_and_feed(struct rp_scheduler *scheduler, const struct rp_submission *own, uint64_t now_ns)
{
    struct rp_submission *started, **last = &started;
    while ((*last = take_turn(scheduler, scheduler->small_first, now_ns)) ||
           (*last = take_turn(scheduler, !scheduler->small_first, now_ns)))
        last = &(*last)->started_with;
    pthread_mutex_unlock(&scheduler->lock);

    while (started) {
        struct rp_submission *submission = started;
        struct rp_device *device = scheduler->devices->each[submission->device];
        started = submission->started_with;
        submission->chunk.program = submission->route->programs[submission->device];
        if (submission->device_chosen)
            submission->device_chosen(submission);
        if (submission == own && submission->measured.alone && submission->ahead <= 1 &&
            device->ops->run_at_once && device->ops->run_at_once(device, &submission->chunk))
            submission->chunk.done(&submission->chunk);
        else
            device->ops->submit(device, &submission->chunk);
    }
}

/* Runs on a device's thread, so the device gets its next chunk without waiting for an event loop. */
static void chunk_done(struct rp_chunk *chunk)
{
    struct rp_submission *submission = RP_CONTAINER(chunk, struct rp_submission, chunk);
    struct rp_scheduler *scheduler = submission->scheduler;
    pthread_mutex_lock(&scheduler->lock);
    const uint64_t now_ns = scheduler->now_ns();
    leave_lane(scheduler, submission, now_ns);
    unlock_and_feed(scheduler, NULL, now_ns);
    rp_post(submission->finished);
}

void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue,
                         struct rp_submission *submission, struct rp_message *finished)
{
    submission->chunk.done = chunk_done;
    submission->small = scheduler->sorts_by_size && is_small(submission);
    submission->scheduler = scheduler;
    submission->finished = finished;
    submission->started_ns = 0;
    submission->measured = (struct rp_measurement){.rows = submission->chunk.count};

    pthread_mutex_lock(&scheduler->lock);
    join_queue(&scheduler->by_size[submission->small], &queue->by_size[submission->small], submission);
    unlock_and_feed(scheduler, submission, scheduler->now_ns());
}

bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_queue *queue,
                           struct rp_submission *submission)
{
    pthread_mutex_lock(&scheduler->lock);
    const bool queued = !submission->started_ns;
    if (queued)
        leave_queue(&scheduler->by_size[submission->small], &queue->by_size[submission->small], submission);
    pthread_mutex_unlock(&scheduler->lock);
    return queued;
}

uint64_t rp_scheduler_longest_run_ns(struct rp_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    const uint64_t longest =
        rp_list_empty(&scheduler->running)
            ? 0
            : scheduler->now_ns() -
                  RP_CONTAINER(scheduler->running.next, struct rp_submission, link)->started_ns;
    pthread_mutex_unlock(&scheduler->lock);
    return longest;
}
