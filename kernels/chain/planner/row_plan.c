#include "kernels/chain/planner/row_plan.h"

#include "common/util.h"
#include "kernels/chain/planner/operation.h"

static bool is_same_for_every_sample(const struct rp_use *use)
{
    return use->source != RP_STREAMED && ((use->length <= 1 && use->height <= 1) || use->is_whole);
}

void rp_row_plan_add(struct rp_plan *plan, struct rp_step *step)
{
    const struct rp_operation *operation = step->operation;
    step->ignores_position = operation->by_element && !operation->across_rows && !step->reads_coordinates;
    step->may_lie_flat = operation->may_lie_flat && !step->reads_coordinates;
    const struct rp_use *use;
    for (size_t at = 0; (use = rp_step_use(step, at)); at++) {
        step->ignores_position &= is_same_for_every_sample(use);
        step->may_lie_flat &= use->source != RP_STREAMED || use->length == step->in.length;
    }

    plan->halo.before += step->halo.before;
    plan->halo.after += step->halo.after;
    plan->row_order_matters |= step->halo.before || step->halo.after;
    if (!operation->gathers) { /* a rule may have made the form afresh */
        step->out.totalled |= step->in.totalled;
        step->out.stacked = step->out.totalled ? 0 : step->in.stacked;
    }
    plan->result = step->out;
}

/* Leading slices cost nothing if the device never loads what they drop. */
static void plan_load(struct rp_plan *plan)
{
    struct rp_load *load = &plan->load;
    load->slice = (struct rp_slice){0, 1, load->length};
    for (struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kernel == RP_KERNEL_SLICE) {
            load->slice = rp_slice_within(load->slice, step->slice);
            step->kernel = RP_KERNEL_NONE;
        } else if (step->kernel != RP_KERNEL_NONE) {
            load->rebase =
                step->operation->removes_mean && !plan->is_double && rp_type_info(load->type)->needs_double;
            return;
        }
    }
}

static uint64_t row_bytes(const struct rp_plan *plan, const struct rp_form *form)
{
    uint64_t bytes;
    return __builtin_mul_overflow(form->length, rp_type_size(rp_form_type(plan, form)), &bytes) ? UINT64_MAX
                                                                                                : bytes;
}

static uint64_t widest_bytes(const struct rp_plan *plan)
{
    uint64_t widest = row_bytes(plan, &plan->result);
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kernel != RP_KERNEL_NONE)
            widest = rp_max(widest, rp_max(row_bytes(plan, &step->in), row_bytes(plan, &step->out)));
    return widest;
}

void rp_row_plan_finish(struct rp_plan *plan)
{
    plan_load(plan);
    plan->result_type = rp_form_type(plan, &plan->result);
    plan->widest_bytes = widest_bytes(plan);
    for (struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        step->cost = rp_step_cost(plan, step, step->operation->cost);
    plan->row_cost = rp_plan_cost(plan);
}
