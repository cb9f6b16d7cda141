#include "kernels/chain/planner/planner.h"

#include <stdlib.h>

#include "common/util.h"
#include "kernels/chain/planner/lowering.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/planner/row_plan.h"
#include "kernels/chain/planner/split.h"
#include "kernels/chain/planner/step.h"

/* Its input is what is emitted, or the total as the engine holds it, in double. */
static bool begin_rest(struct rp_plan *plan, struct rp_error *error)
{
    struct rp_plan *rest = plan->rest = malloc(sizeof *rest);
    if (!rest)
        return rp_out_of_memory(error);
    *rest = (struct rp_plan){
        .is_double = plan->is_double,
        .load = {.type = rp_chunk_result_type(plan), .length = rp_form_samples(&plan->result)},
        .input = plan->result,
        .result = plan->result,
        .escape_steps = plan->escape_steps,
        .operand_count = plan->operand_count,
        .steps = plan->steps + plan->step_count,
        .emits = plan->gathers,
        .earlier_steps = plan->earlier_steps + plan->step_count,
        .text = plan->text,
    };
    for (size_t i = 0; i < plan->operand_count; i++) {
        struct rp_plan_operand *operand = &rest->operands[i];
        *operand = plan->operands[i];
        operand->rows = operand->columns = operand->streamed_length = 0;
    }
    return true;
}

/* A job receives each operand once, for both parts. */
static void adopt_operands(struct rp_plan *plan, const struct rp_plan *rest)
{
    for (size_t i = 0; i < rest->operand_count; i++) {
        const uint64_t streamed_length = plan->operands[i].streamed_length;
        if (rest->operands[i].columns || rest->operands[i].is_for_look)
            plan->operands[i] = rest->operands[i];
        plan->operands[i].streamed_length = streamed_length;
    }
    plan->operand_count = rest->operand_count;
}

static bool has_steps_left(const struct rp_plan *part)
{
    return part->earlier_steps + part->step_count < part->text->count;
}

/* Operands of later steps are the same for all items. A lone plane keeps its axes, by which they are read. */
static void leave_one_item(struct rp_plan_request *request, const struct rp_plan *part)
{
    if (request->planes && request->shape.rank == 2 && !part->gathers)
        return;
    request->shape = (struct rp_shape){1, {part->result.length}};
    request->axis = 0;
    request->planes = false;
}

/* Plans the chain's next steps, up to a total or a step that gathers, and then the rest. */
static bool plan_parts(struct rp_plan_request *request, struct rp_plan *part, struct rp_error *error)
{
    while (!part->total && !part->gathers && has_steps_left(part))
        if (!rp_plan_step(request, part, part->step_count++, error))
            return false;
    if (!part->gathers && !has_steps_left(part))
        return true;
    leave_one_item(request, part);
    if (part->gathers)
        request->slab = (struct rp_slab){0};
    if (!begin_rest(part, error) || !plan_parts(request, part->rest, error))
        return false;
    adopt_operands(part, part->rest);
    return true;
}

static bool plan_steps(struct rp_plan *plan, struct rp_plan_request request, struct rp_error *error)
{
    request.max_taps = request.max_taps ? rp_min(request.max_taps, RP_MAX_TAPS) : RP_MAX_TAPS;
    request.max_escape = request.max_escape ? request.max_escape : UINT64_MAX;
    const bool wants_slab = request.slab.count;
    if (!plan_parts(&request, plan, error))
        return false;
    if (wants_slab && !(plan->gathers && plan->gathers->gather.has_slabs))
        return rp_fail(error, RP_INVALID, "the job asks for a slab, but its chain makes no volume");
    return rp_check_all_used(&request, plan, error);
}

static bool has_planes(const struct rp_plan *part)
{
    bool found = part->input.height || part->emits;
    for (size_t i = 0; i < part->step_count; i++)
        found |= part->steps[i].out.height > 0;
    return found;
}

static bool finish_part(struct rp_plan *part, const struct rp_plan_request *request, struct rp_error *error)
{
    if (!has_planes(part)) {
        rp_row_plan_finish(part);
        return true;
    }
    part->load.slice = (struct rp_slice){0, 1, part->load.length};
    part->result_type = rp_form_type(part, &part->result);
    for (struct rp_step *step = part->steps; step < part->steps + part->step_count; step++)
        if (step->operation->scope == RP_WHOLE_PLANES)
            step->cost = rp_step_cost(part, step, step->operation->cost);
    return rp_lower_to_passes(part, request->input_transposed && !part->earlier_steps,
                              request->result_transposed && !rp_form_items(&part->result), error);
}

static bool finish_parts(struct rp_plan *part, const struct rp_plan_request *request, struct rp_error *error)
{
    for (; part; part = part->rest)
        if (!finish_part(part, request, error))
            return false;
    return true;
}

/* Whether a step passes the test, before `frames` has made any planes. False if the chain does not parse. */
static bool any_step(const struct rp_split *text, const struct rp_presets *presets,
                     bool (*test)(const struct rp_call *call))
{
    struct rp_error ignored;
    bool passes = false, is_settled = false;
    for (size_t i = 0; !is_settled && i < text->count; i++) {
        struct rp_call *call = rp_written_parse(&text->steps[i], presets, &ignored);
        if (!call)
            break;
        passes = test(call);
        is_settled = passes || call->operation->scope == RP_CUTS_WINDOWS;
        rp_call_free(call);
    }
    return passes;
}

static bool takes_sinograms(const struct rp_call *call)
{
    return call->operation->takes_sinograms;
}

static void take_rows_as_planes(struct rp_plan *plan)
{
    plan->is_sinogram = true;
    plan->input.height = 1;
    plan->input.down_step = 1;
    plan->result = plan->input;
}

struct rp_plan *rp_plan_make(const struct rp_plan_request *request, struct rp_error *error)
{
    const struct rp_form input = {
        .length = request->length,
        .is_complex = rp_type_is_complex(request->type),
        .step = 1,
        .height = rp_request_height(request),
        .down_step = request->planes ? 1 : 0,
    };
    if (!input.length || (request->planes && !input.height)) {
        rp_error_set(error, RP_INVALID, "a %s has no samples: the array's axis has length 0",
                     request->planes ? "plane" : "row");
        return NULL;
    }
    if (!rp_check_form(&input, error)) {
        rp_error_prefix(error, "the input ");
        return NULL;
    }
    struct rp_split *text = rp_split(request->chain, request->presets, request->max_steps, error);
    if (!text)
        return NULL;
    struct rp_plan *plan = calloc(1, sizeof *plan + text->count * sizeof *plan->steps);
    if (!plan) {
        free(text);
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *plan = (struct rp_plan){
        .is_double = request->precision == RP_BY_TYPE ? rp_type_info(request->type)->needs_double
                                                      : request->precision == RP_DOUBLE,
        .load = {.type = request->type, .length = rp_form_samples(&input)},
        .input = input,
        .result = input,
        .input_transposed = request->input_transposed,
        .result_transposed = request->result_transposed,
        .steps = (struct rp_step *)(plan + 1),
        .text = text,
    };
    if (!request->planes && request->shape.rank == 2 && any_step(text, request->presets, takes_sinograms))
        take_rows_as_planes(plan);
    if (plan_steps(plan, *request, error) && finish_parts(plan, request, error))
        return plan;
    rp_plan_free(plan);
    return NULL;
}

static bool chain_has(const char *chain, const struct rp_presets *presets,
                      bool (*test)(const struct rp_call *call))
{
    struct rp_error ignored;
    struct rp_split *text = rp_split(chain, presets, 0, &ignored);
    const bool has = text && any_step(text, presets, test);
    free(text);
    return has;
}

bool rp_chain_needs_planes(const char *chain, const struct rp_presets *presets)
{
    return chain_has(chain, presets, rp_call_needs_planes);
}

bool rp_chain_takes_sinograms(const char *chain, const struct rp_presets *presets)
{
    return chain_has(chain, presets, takes_sinograms);
}
