#include "kernels/chain/planner/recording.h"

#include "common/util.h"
#include "kernels/chain/planner/operation.h"
#include "kernels/chain/rules.h"

static bool formula_has(const struct rp_step *step, enum rp_opcode opcode)
{
    step = rp_step_across(step);
    return step->kernel == RP_KERNEL_MAP && rp_formula_has(&step->map->formula, opcode);
}

/* The windows are a plane's rows, or once each has left one value, a row's columns. */
static bool keeps_windows_apart(const struct rp_step *step)
{
    const struct rp_use *use;
    for (size_t at = 0; (use = rp_step_use(rp_step_across(step), at)); at++)
        if (!use->is_whole && (step->in.height ? use->height : use->length) > 1)
            return false;
    if (step->operation->across_rows)
        return true;
    return step->in.height ? step->across && !step->down : step->operation->by_element;
}

bool rp_recording_of(const struct rp_plan *plan, struct rp_recording *recording)
{
    size_t first = 0;
    while (first < plan->step_count && plan->steps[first].operation->rule == rp_rule_coords)
        first++;
    if (plan->input.height || plan->earlier_steps || first == plan->step_count)
        return false;
    const struct rp_step *step = &plan->steps[first];
    if (step->kernel == RP_KERNEL_WELCH) {
        *recording = (struct rp_recording){step->transform.n, step->welch.hop, first, first + 1, true};
        return true;
    }
    if (step->operation->scope != RP_CUTS_WINDOWS)
        return false;

    /* A rest's steps follow the plan's own. */
    const size_t count = plan->step_count + (plan->rest ? plan->rest->step_count : 0);
    *recording =
        (struct rp_recording){step->out.length, rp_min(step->hop, step->in.length), first, first + 1};
    for (step++; recording->later_step < count && keeps_windows_apart(step); step++, recording->later_step++)
        recording->reads_position |= formula_has(step, step->in.height ? RP_FORMULA_ROW : RP_FORMULA_COL);
    return true;
}

bool rp_plan_reads_row_number(const struct rp_plan *plan)
{
    bool reads = false;
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        reads |= !step->in.height && formula_has(step, RP_FORMULA_ROW);
    return reads;
}
