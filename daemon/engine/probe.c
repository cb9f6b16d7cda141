#include "daemon/engine/probe.h"

#include <math.h>

#include "daemon/log.h"

#define RECENT_NS 1000000000
#define PATIENCE_S 2

static void finished(struct rp_letter *letter)
{
    struct rp_probe *probe = RP_CONTAINER(letter, struct rp_probe, finished);
    struct rp_error *error = &probe->ticket.chunk.error;
    pthread_mutex_lock(&probe->lock);
    if (error->code == RP_OK && probe->result != 2 * probe->sample)
        rp_error_set(error, RP_FAILED, "twice %g came out as %g", probe->sample, probe->result);
    probe->passed = error->code == RP_OK;
    if (probe->passed) {
        probe->engine->last_ran_ns = rp_now_ns();
    } else {
        rp_log(RP_WARNING, "the device failed a probe: %s", error->message);
        rp_engine_examine(probe->engine, error);
    }
    probe->running = false;
    pthread_cond_broadcast(&probe->answered);
    pthread_mutex_unlock(&probe->lock);
}

bool rp_probe_init(struct rp_probe *probe, struct rp_engine *engine, struct rp_mailbox *mailbox,
                   struct rp_error *error)
{
    *probe = (struct rp_probe){
        .engine = engine,
        .finished = {.mailbox = mailbox, .deliver = finished},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .answered = PTHREAD_COND_INITIALIZER,
    };
    rp_queue_init(&probe->queue);
    return (probe->plan = rp_plan_make(
                &(struct rp_plan_request){.chain = "mul 2", .type = RP_F32, .length = 1}, error)) &&
           (probe->program = engine->device->ops->prepare(engine->device, probe->plan, 1, error));
}

void rp_probe_destroy(struct rp_probe *probe)
{
    if (probe->program)
        probe->engine->device->ops->release(probe->engine->device, probe->program);
    if (probe->plan)
        rp_plan_free(probe->plan);
}

/* Each has a sample of its own, so that no earlier result can pass for its. */
static void start(struct rp_probe *probe)
{
    const struct rp_span one = {.length = 1, .inner = 1, .count = 1};
    probe->running = true;
    probe->sample = fmodf(probe->sample, 1e6F) + 1;
    probe->ticket.chunk = (struct rp_chunk){.program = probe->program,
                                            .count = 1,
                                            .input = {&probe->sample, one},
                                            .result = {&probe->result, one}};
    rp_scheduler_submit(&probe->engine->scheduler, &probe->queue, &probe->ticket, &probe->finished);
}

bool rp_probe_device(struct rp_probe *probe)
{
    const uint64_t last_ran_ns = probe->engine->last_ran_ns;
    if (last_ran_ns && rp_now_ns() - last_ran_ns < RECENT_NS)
        return true;

    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += PATIENCE_S;
    pthread_mutex_lock(&probe->lock);
    if (!probe->running)
        start(probe);
    while (probe->running && pthread_cond_timedwait(&probe->answered, &probe->lock, &deadline) == 0)
        continue;
    const bool passed = !probe->running && probe->passed;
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
