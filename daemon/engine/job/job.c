#include "daemon/engine/job/job.h"

#include "kernels/chain/planner/split.h"
#include "kernels/chain/tomography/scan.h"

void rp_job_enter_part(struct rp_job *job, size_t part)
{
    job->part = part;
    job->cached = job->parts[part];
    job->rest = job->cached->plan->total && part + 1 < job->part_count ? job->parts[part + 1] : NULL;
}

struct rp_form rp_job_form(const struct rp_job *job, const struct rp_form *form)
{
    struct rp_form seen = *form;
    if (!job->parts[0]->whole->is_sinogram || form->stacked)
        return seen;
    seen.scalar |= !form->height && form->length == 1 && !form->named;
    seen.height = form->height == 1 ? 0 : form->height;
    return seen;
}

static struct rp_item item_of(const struct rp_job *job, const struct rp_form *form)
{
    const struct rp_form seen = rp_job_form(job, form);
    return (struct rp_item){seen.height ? 2 : !seen.scalar, rp_max(seen.height, 1), seen.length};
}

struct rp_shape rp_job_shape(const struct rp_job *job, const struct rp_form *form)
{
    if (form->stacked) /* as if each had come from a row of a matrix */
        return rp_result_shape(&(struct rp_shape){2, {form->stacked, 1}}, rp_row_axes(1), item_of(job, form),
                               false);
    return rp_result_shape(&job->shape, job->axes, item_of(job, form), form->totalled);
}

struct rp_axes rp_job_axes(const struct rp_job *job, const struct rp_form *form)
{
    return rp_result_axes(form->stacked ? rp_row_axes(1) : job->axes, item_of(job, form).rank,
                          form->totalled);
}

double rp_job_slice_step(const struct rp_job *job)
{
    const struct rp_plan *last = rp_job_last_plan(job);
    const bool has_slices = last->emits && last->emits->kernel == RP_KERNEL_FBP && last->result.stacked;
    return has_slices ? last->emits->scan->thickness : 0;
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
