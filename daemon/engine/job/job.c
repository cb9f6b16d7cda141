#include "daemon/engine/job/job.h"

#include "kernels/chain/split.h"

static struct rp_item item_of(const struct rp_form *form)
{
    return (struct rp_item){form->height ? 2 : !form->scalar, rp_max(form->height, 1), form->length};
}

struct rp_shape rp_job_shape(const struct rp_job *job, const struct rp_form *form)
{
    return rp_result_shape(&job->shape, job->axes, item_of(form), form->totalled);
}

struct rp_axes rp_job_axes(const struct rp_job *job, const struct rp_form *form)
{
    return rp_result_axes(job->axes, item_of(form).rank, form->totalled);
}

/* FNV-1a over the steps' texts, each with its terminator. */
uint64_t rp_plan_digest(const struct rp_plan *plan)
{
    uint64_t digest = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < plan->text->count; i++) {
        const char *at = plan->text->steps[i].text;
        do
            digest = (digest ^ (uint8_t)*at) * UINT64_C(0x100000001b3);
        while (*at++);
    }
    return digest;
}

struct rp_job_operand *rp_job_operand_due(const struct rp_job *job)
{
    for (size_t i = 0; i < job->own_operand_count && !rp_job_failed(job); i++)
        if (job->operands[i].frame_due)
            return &job->operands[i];
    return NULL;
}

struct rp_job *rp_job_find(struct rp_client *client, uint64_t id)
{
    RP_LIST_EACH (link, &client->jobs) {
        struct rp_job *job = RP_CONTAINER(link, struct rp_job, link);
        if (job->id == id)
            return job;
    }
    return NULL;
}
