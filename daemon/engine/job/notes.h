/* The notes that go with a job's result, on the wire or over HTTP. */
#pragma once

#include "daemon/engine/client/client.h"
#include "daemon/engine/core/engine.h"
#include "daemon/engine/job/job.h"
#include "kernels/chain/planner/notes.h"

static inline void rp_job_notes(const struct rp_job *job, struct rp_notes *notes)
{
    rp_notes_merge(notes, &job->client->engine->devices->notes);
    rp_plan_notes(rp_job_plan(job), &job->shape, job->axes.across, notes);
    for (size_t part = 1; part < job->part_count; part++) {
        const struct rp_plan *plan = job->parts[part]->plan;
        const struct rp_shape items = {2, {rp_form_items(&plan->input), plan->load.length}};
        const struct rp_shape total = {1, {plan->load.length}};
        const struct rp_shape planes = {3, {plan->input.stacked, plan->input.height, plan->input.length}};
        const struct rp_shape *shape = !plan->input.stacked ? &total : plan->input.height ? &planes : &items;
        rp_plan_notes(plan, shape, shape->rank - 1, notes);
    }
}
