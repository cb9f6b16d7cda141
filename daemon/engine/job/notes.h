/* The notes that go with a job's result, on the wire or over HTTP. */
#pragma once

#include "daemon/engine/client/client.h"
#include "daemon/engine/core/engine.h"
#include "daemon/engine/job/job.h"
#include "kernels/chain/notes.h"

static inline void rp_job_notes(const struct rp_job *job, struct rp_notes *notes)
{
    rp_notes_merge(notes, &job->client->engine->devices->notes);
    rp_plan_notes(rp_job_plan(job), &job->shape, job->axes.across, notes);
    if (job->rest)
        rp_plan_notes(job->rest->plan, &(struct rp_shape){1, {job->rest->plan->load.length}}, 0, notes);
}
