#include "daemon/engine/probe.h"

#include <math.h>

#include "daemon/log.h"

#define RECENT_NS 1000000000
#define PATIENCE_S 2

static void finished(struct rp_letter *letter)
{
    struct rp_sounding *sounding = RP_CONTAINER(letter, struct rp_sounding, finished);
    struct rp_probe *probe = sounding->probe;
    struct rp_error *error = &sounding->ticket.chunk.error;
    pthread_mutex_lock(&probe->lock);
    if (error->code == RP_OK && sounding->result != 2 * sounding->sample)
        rp_error_set(error, RP_FAILED, "twice %g came out as %g", sounding->sample, sounding->result);
    if (error->code == RP_OK) {
        probe->passed |= sounding->route.allowed;
        probe->engine->last_ran_ns[sounding->ticket.device] = rp_now_ns();
    } else {
        rp_log(RP_WARNING, "%s failed a probe: %s",
               probe->engine->devices->each[sounding->ticket.device]->name, error->message);
        rp_engine_examine(probe->engine, error);
    }
    probe->running &= ~sounding->route.allowed;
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
        struct rp_sounding *sounding = &probe->soundings[number];
        *sounding = (struct rp_sounding){
            .probe = probe,
            .route = {probe->plan, rp_only_device(number), probe->programs},
            .ticket = {.route = &sounding->route, .ahead = 1},
            .finished = {.mailbox = mailbox, .deliver = finished},
        };
        rp_queue_init(&sounding->queue);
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

/* Each has a sample of its own, so that no earlier result can pass for its. */
static void start(struct rp_sounding *sounding)
{
    const struct rp_span one = {.length = 1, .inner = 1, .count = 1};
    struct rp_probe *probe = sounding->probe;
    probe->running |= sounding->route.allowed;
    probe->passed &= ~sounding->route.allowed;
    sounding->sample = fmodf(sounding->sample, 1e6F) + 1;
    sounding->ticket.chunk =
        (struct rp_chunk){.count = 1, .input = {&sounding->sample, one}, .result = {&sounding->result, one}};
    rp_scheduler_submit(&probe->engine->scheduler, &sounding->queue, &sounding->ticket, &sounding->finished);
}

bool rp_probe_devices(struct rp_probe *probe)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_S;
    rp_device_set asked = 0;
    pthread_mutex_lock(&probe->lock);
    for (unsigned number = 0; number < probe->engine->devices->count; number++) {
        const uint64_t last_ran_ns = probe->engine->last_ran_ns[number];
        if (last_ran_ns && rp_now_ns() - last_ran_ns < RECENT_NS)
            continue;
        asked |= rp_only_device(number);
        if (!rp_set_has(probe->running, number))
            start(&probe->soundings[number]);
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
