#include "daemon/engine/core/probe.h"

#include <math.h>

#include "daemon/base/log.h"

#define RECENT_NS 1000000000
#define TIMEOUT_S 2

static void finished(struct rp_message *message)
{
    struct rp_device_probe *check = RP_CONTAINER(message, struct rp_device_probe, finished);
    struct rp_probe *probe = check->probe;
    struct rp_error *error = &check->submission.chunk.error;
    pthread_mutex_lock(&probe->lock);
    if (error->code == RP_OK && check->result != 2 * check->sample)
        rp_error_set(error, RP_FAILED, "twice %g came out as %g", check->sample, check->result);
    if (error->code == RP_OK) {
        probe->passed |= check->route.allowed;
        probe->engine->last_ran_ns[check->submission.device] = rp_now_ns();
    } else {
        rp_log(RP_WARNING, "%s failed a probe: %s",
               probe->engine->devices->each[check->submission.device]->name, error->message);
        rp_engine_check_devices(probe->engine, error);
    }
    probe->running &= ~check->route.allowed;
    pthread_cond_broadcast(&probe->answered);
    pthread_mutex_unlock(&probe->lock);
}

bool rp_probe_init(struct rp_probe *probe, struct rp_engine *engine, struct rp_mailbox *mailbox,
                   struct rp_error *error)
{
    *probe = (struct rp_probe){
        .engine = engine,
        .plan = rp_plan_make(&(struct rp_plan_request){.chain = "mul 2", .type = RP_F32, .length = 1}, error),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .answered = PTHREAD_COND_INITIALIZER,
    };
    if (!probe->plan)
        return false;
    for (unsigned number = 0; number < engine->devices->count; number++) {
        struct rp_device *device = engine->devices->each[number];
        struct rp_device_probe *check = &probe->checks[number];
        *check = (struct rp_device_probe){
            .probe = probe,
            .route = {probe->plan, rp_only_device(number), probe->programs},
            .submission = {.route = &check->route, .ahead = 1},
            .finished = {.mailbox = mailbox, .deliver = finished},
        };
        rp_queue_init(&check->queue);
        probe->programs[number] = device->ops->prepare(device, probe->plan, 1, error);
        if (!probe->programs[number])
            return false;
    }
    return true;
}

void rp_probe_destroy(struct rp_probe *probe)
{
    if (!probe->plan)
        return;
    const struct rp_devices *devices = probe->engine->devices;
    for (unsigned number = 0; number < devices->count && probe->programs[number]; number++)
        devices->each[number]->ops->release(devices->each[number], probe->programs[number]);
    rp_plan_free(probe->plan);
}

/* Each run uses a new sample, so that a stale result cannot pass. */
static void start(struct rp_device_probe *check)
{
    const struct rp_span one = {.length = 1, .inner = 1, .count = 1};
    struct rp_probe *probe = check->probe;
    probe->running |= check->route.allowed;
    probe->passed &= ~check->route.allowed;
    check->sample = fmodf(check->sample, 1e6F) + 1;
    check->submission.chunk =
        (struct rp_chunk){.count = 1, .input = {&check->sample, one}, .result = {&check->result, one}};
    rp_scheduler_submit(&probe->engine->scheduler, &check->queue, &check->submission, &check->finished);
}

bool rp_probe_devices(struct rp_probe *probe)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += TIMEOUT_S;
    rp_device_set asked = 0;
    pthread_mutex_lock(&probe->lock);
    for (unsigned number = 0; number < probe->engine->devices->count; number++) {
        const uint64_t last_ran_ns = probe->engine->last_ran_ns[number];
        if (last_ran_ns && rp_now_ns() - last_ran_ns < RECENT_NS)
            continue;
        asked |= rp_only_device(number);
        if (!rp_set_has(probe->running, number))
            start(&probe->checks[number]);
    }
    while (probe->running & asked && pthread_cond_timedwait(&probe->answered, &probe->lock, &deadline) == 0)
        continue;
    const bool passed = (probe->passed & asked) == asked;
    pthread_mutex_unlock(&probe->lock);
    return passed;
}

bool rp_probe_idle(struct rp_probe *probe)
{
    pthread_mutex_lock(&probe->lock);
    const bool idle = !probe->running;
    pthread_mutex_unlock(&probe->lock);
    return idle;
}
