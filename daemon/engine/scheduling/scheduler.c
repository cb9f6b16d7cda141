#include "daemon/engine/scheduling/scheduler.h"

#include <math.h>

#include "daemon/engine/scheduling/device_choice.h"

/* The most that a small chunk reads with its streamed operands, holds at its widest step, or writes. It takes
 * a few microseconds on a GPU's bus. */
#define SMALL_BYTES (128 * RP_KIB)

/* Just to move a larger row takes a GPU's stream for milliseconds, and it may first have to wait for a
 * workspace. So it is among the heaviest, whatever its steps cost. */
#define LARGE_ROW_BYTES (64 * RP_MIB)

/* A chunk is charged at most this many times its estimated cost, and the time to start it. Any more is a
 * thread that was held up, which is not the client's doing. */
#define MOST_CHARGED_COSTS 8
#define START_NS 50e3

/* One of the heaviest chunks is starved once it has made no progress for this long. */
#define STARVED_NS (100 * RP_NS_PER_MS)

void rp_scheduler_init(struct rp_scheduler *scheduler, const struct rp_devices *devices)
{
    *scheduler = (struct rp_scheduler){.devices = devices,
                                       .lanes.device_count = devices->count,
                                       .now_ns = rp_now_ns,
                                       .lock = PTHREAD_MUTEX_INITIALIZER};
    for (enum rp_tier tier = 0; tier < RP_TIER_COUNT; tier++) {
        rp_fair_queue_init(&scheduler->waiting[tier]);
        for (unsigned number = 0; number < devices->count; number++) {
            scheduler->lanes.each[number][tier].depth = devices->each[number]->depths[tier];
            scheduler->has_tier[tier] |= devices->each[number]->depths[tier] > 0;
        }
    }
    rp_list_init(&scheduler->running);
}

void rp_queue_init(struct rp_queue *queue)
{
    for (enum rp_tier tier = 0; tier < RP_TIER_COUNT; tier++)
        rp_backlog_init(&queue->backlogs[tier]);
}

static uint64_t rows_read(const struct rp_chunk *chunk)
{
    return chunk->before.span.count + chunk->input.span.count + chunk->after.span.count;
}

static bool is_small(const struct rp_submission *submission)
{
    const struct rp_plan *plan = submission->route->plan;
    const uint64_t rows = rows_read(&submission->chunk);
    uint64_t read = plan->load.length * rp_type_size(plan->load.type);
    for (size_t i = 0; i < plan->operand_count; i++)
        read += plan->operands[i].streamed_length * rp_type_size(plan->operands[i].type);
    return rows * rp_max(read, plan->widest_bytes) <= SMALL_BYTES &&
           (double)rows * rp_row_cost_as_bytes(plan) <= SMALL_BYTES;
}

/* Tiers that no device tells apart share a queue, and so share the time fairly. */
static enum rp_tier shared_tier(const struct rp_scheduler *scheduler, enum rp_tier tier)
{
    while (!scheduler->has_tier[tier])
        tier--;
    return tier;
}

static enum rp_tier tier_of(const struct rp_scheduler *scheduler, const struct rp_submission *submission)
{
    /* A fold fills the device, and must let the next batch's planes pass. */
    if (submission->chunk.folds)
        return shared_tier(scheduler, RP_TIER_HEAVIEST);
    const struct rp_plan *plan = submission->route->plan;
    const uint64_t rows = rp_max(rows_read(&submission->chunk), rp_fewest_rows(scheduler->devices, plan));
    const double cost = (double)rows * plan->row_cost;
    if (scheduler->has_tier[RP_TIER_SMALL] && !plan->gathers && !plan->emits && cost <= RP_HEAVY_NS &&
        is_small(submission))
        return RP_TIER_SMALL;
    enum rp_tier tier = RP_TIER_LIGHT + (cost > RP_LIGHT_NS) + (cost > RP_MEDIUM_NS) + (cost > RP_HEAVY_NS);
    return shared_tier(scheduler, plan->widest_bytes > LARGE_ROW_BYTES ? RP_TIER_HEAVIEST : tier);
}

static uint64_t charge_for(const struct rp_submission *submission)
{
    const struct rp_chunk *chunk = &submission->chunk;
    const uint64_t used_ns =
        chunk->used_ns ? chunk->used_ns : chunk->stamps[RP_STAMP_END] - chunk->stamps[RP_STAMP_UPLOAD];
    const double cost = rp_chunk_cost(submission->route->plan, chunk);
    return (uint64_t)fmin((double)used_ns, MOST_CHARGED_COSTS * cost + START_NS);
}

static void enter_lane(struct rp_scheduler *scheduler, struct rp_submission *submission, uint64_t now_ns)
{
    struct rp_lane *lane = rp_lane_for(&scheduler->lanes, submission->device, submission->tier);
    struct rp_cost_model *model =
        submission->route->cost_models ? &submission->route->cost_models[submission->device] : NULL;
    submission->chunk.tier = rp_lane_tier(&scheduler->lanes, submission->device, submission->tier);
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
    struct rp_lane *lane = rp_lane_for(&scheduler->lanes, submission->device, submission->tier);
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

static bool has_room(struct rp_scheduler *scheduler, enum rp_tier tier)
{
    for (unsigned device = 0; device < scheduler->devices->count; device++)
        if (rp_lane_has_room(rp_lane_for(&scheduler->lanes, device, tier)))
            return true;
    return false;
}

/* A client whose chunk waits for a better device keeps its place, and the next is asked. */
static struct rp_submission *take_turn(struct rp_scheduler *scheduler, enum rp_tier tier, uint64_t now_ns)
{
    struct rp_fair_queue *waiting = &scheduler->waiting[tier];
    if (!waiting->count || !has_room(scheduler, tier))
        return NULL;
    RP_LIST_EACH (turn, &waiting->turns) {
        struct rp_backlog *backlog = RP_CONTAINER(turn, struct rp_backlog, turn);
        struct rp_submission *submission = RP_CONTAINER(backlog->chunks.next, struct rp_submission, link);
        /* Many jobs of one chunk are like one of many, and each other client takes as much time. */
        const uint64_t demand = (submission->ahead > 1 ? submission->ahead : backlog->count) * waiting->count;
        if (!rp_choose_device(&scheduler->lanes, submission, demand, now_ns))
            continue;
        submission->charged_ns = rp_fair_queue_serve(waiting, backlog);
        enter_lane(scheduler, submission, now_ns);
        return submission;
    }
    return NULL;
}

/* The tiers go in rotation, since one alone could keep a lane full that they share. */
static struct rp_submission *next_to_start(struct rp_scheduler *scheduler, uint64_t now_ns)
{
    struct rp_submission *submission = NULL;
    for (unsigned tried = 0; tried < RP_TIER_COUNT && !submission; tried++) {
        scheduler->last_served = (scheduler->last_served + 1) % RP_TIER_COUNT;
        submission = take_turn(scheduler, scheduler->last_served, now_ns);
    }
    return submission;
}

static uint64_t last_progress(const struct rp_scheduler *scheduler, const struct rp_submission *submission)
{
    const struct rp_device *device = scheduler->devices->each[submission->device];
    return rp_max(submission->started_ns,
                  rp_max(rp_chunk_last_progress(&submission->chunk), rp_device_last_progress(device)));
}

static bool is_starving(const struct rp_scheduler *scheduler, unsigned device, uint64_t now_ns)
{
    if (!scheduler->lanes.each[device][RP_TIER_HEAVIEST].count)
        return false;
    RP_LIST_EACH (link, &scheduler->running) {
        const struct rp_submission *submission = RP_CONTAINER(link, struct rp_submission, link);
        if (submission->device == device && submission->tier == RP_TIER_HEAVIEST &&
            last_progress(scheduler, submission) + STARVED_NS < now_ns)
            return true;
    }
    return false;
}

/* A GPU runs its heaviest chunks only in the gaps that others leave, and its light lane can leave none. With
 * one chunk at a time there is a gap after each. */
static void relieve_starved_chunks(struct rp_scheduler *scheduler, uint64_t now_ns)
{
    for (unsigned device = 0; device < scheduler->devices->count; device++)
        scheduler->lanes.each[device][RP_TIER_LIGHT].gives_way = is_starving(scheduler, device, now_ns);
}

/* Starts all the chunks that have room. The caller's own may run on this thread, if it is the last of its job
 * and its lane is empty. */
static void unlock_and_feed(struct rp_scheduler *scheduler, const struct rp_submission *own, uint64_t now_ns)
{
    relieve_starved_chunks(scheduler, now_ns);
    struct rp_submission *started, **last = &started;
    while ((*last = next_to_start(scheduler, now_ns)))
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
    rp_backlog_settle(submission->backlog, submission->charged_ns, charge_for(submission));
    unlock_and_feed(scheduler, NULL, now_ns);
    rp_post(submission->finished);
}

void rp_scheduler_submit(struct rp_scheduler *scheduler, struct rp_queue *queue,
                         struct rp_submission *submission, struct rp_message *finished)
{
    submission->chunk.done = chunk_done;
    submission->chunk.client = queue;
    submission->tier = tier_of(scheduler, submission);
    submission->backlog = &queue->backlogs[submission->tier];
    submission->scheduler = scheduler;
    submission->finished = finished;
    submission->started_ns = 0;
    submission->measured = (struct rp_measurement){.rows = submission->chunk.count};

    pthread_mutex_lock(&scheduler->lock);
    rp_fair_queue_add(&scheduler->waiting[submission->tier], submission->backlog, &submission->link);
    unlock_and_feed(scheduler, submission, scheduler->now_ns());
}

bool rp_scheduler_withdraw(struct rp_scheduler *scheduler, struct rp_submission *submission)
{
    pthread_mutex_lock(&scheduler->lock);
    const bool queued = !submission->started_ns;
    if (queued)
        rp_fair_queue_remove(&scheduler->waiting[submission->tier], submission->backlog, &submission->link);
    else
        rp_chunk_cancel(&submission->chunk);
    pthread_mutex_unlock(&scheduler->lock);
    return queued;
}

uint64_t rp_scheduler_longest_stall_ns(struct rp_scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    const uint64_t now_ns = scheduler->now_ns();
    uint64_t since_ns = now_ns;
    RP_LIST_EACH (link, &scheduler->running) {
        const struct rp_submission *submission = RP_CONTAINER(link, struct rp_submission, link);
        since_ns = rp_min(since_ns, last_progress(scheduler, submission));
    }
    pthread_mutex_unlock(&scheduler->lock);
    return now_ns - since_ns;
}
