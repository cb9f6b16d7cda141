/* A chunk as the scheduler sees it. */
#pragma once

#include "daemon/base/mailbox.h"
#include "daemon/engine/scheduling/cost_model.h"
#include "daemon/engine/scheduling/device_set.h"
#include "daemon/engine/scheduling/fair_queue.h"

/* Where a job's chunks may go. The arrays are indexed by a device's number. */
struct rp_route {
    const struct rp_plan *plan;
    _Atomic rp_device_set allowed;        /* its owner may narrow it at any time */
    struct rp_program *_Atomic *programs; /* some allowed device has one; others may get theirs later */
    struct rp_cost_model *cost_models; /* under the scheduler's lock; may be NULL if one device is allowed */
};

/* About how many nanoseconds it takes on one CPU core. */
static inline double rp_chunk_cost(const struct rp_plan *plan, const struct rp_chunk *chunk)
{
    if (chunk->folds)
        return (double)chunk->count * plan->gathers->gather.fold_cost;
    return (double)(chunk->before.span.count + chunk->input.span.count + chunk->after.span.count) *
           plan->row_cost;
}

/* A chunk, from its queue to the end of its run. The owner fills the first group of fields, except the
 * chunk's program. */
struct rp_submission {
    struct rp_chunk chunk;
    const struct rp_route *route;
    uint64_t ahead; /* how many of its job's chunks could run while it does, itself included */
    bool early;     /* no chunk of its job has a larger `ahead`, so a delay to this one costs least */
    /* If set, it is called on any thread once `device` is chosen, to fill in what depends on that. */
    void (*device_chosen)(struct rp_submission *submission);

    struct rp_link link;
    struct rp_submission *started_with; /* the next of those that one thread is about to submit */
    struct rp_scheduler *scheduler;
    struct rp_message *finished;
    enum rp_tier tier;
    struct rp_backlog *backlog;
    uint64_t charged_ns;
    uint64_t started_ns; /* 0 while it is in its queue */
    unsigned device;
    double expected_ns;
    struct rp_measurement measured;
};
