#include "kernels/chain/planner.h"

#include <math.h>
#include <stdlib.h>

#include "common/util.h"
#include "kernels/chain/operand.h"
#include "kernels/chain/split.h"

static bool is_complex(const struct rp_form *form)
{
    return form->is_complex;
}

static bool is_results(const struct rp_form *form)
{
    return form->named || form->scalar;
}

/* The last step that changed this about the rows: the one to name in an error. */
static const char *source_of(const struct rp_draft *draft, bool (*property)(const struct rp_form *))
{
    const struct rp_step *first = draft->plan->steps - draft->plan->earlier_steps;
    for (const struct rp_step *step = draft->step; step > first; step--)
        if (property(&step[-1].in) != property(&step[-1].out))
            return step[-1].operation->name;
    return "the input";
}

static bool check_real(const struct rp_draft *draft, struct rp_error *error)
{
    const char *advice = draft->step->operation->if_complex;
    return !draft->step->in.is_complex ||
           rp_fail(error, RP_INVALID, "needs real rows, but %s gives complex ones; %s",
                   source_of(draft, is_complex), advice ? advice : "put \"abs\" or \"real\" between them");
}

static bool check_takes(const struct rp_draft *draft, const struct rp_operation *operation,
                        struct rp_error *error)
{
    const struct rp_form *in = &draft->step->in;
    if (operation->takes == RP_TAKES_NAMED)
        return in->named ||
               rp_fail(error, RP_INVALID, "needs named columns; put a fit or \"peak\" before it");
    if (is_results(in) && !operation->by_element)
        return rp_fail(error, RP_INVALID, "needs rows of samples, but %s gives %s",
                       source_of(draft, is_results), in->named ? "named columns" : "one value a row");
    if (operation->takes == RP_TAKES_COMPLEX && !in->is_complex)
        return rp_fail(error, RP_INVALID,
                       "needs complex rows, but %s gives real ones; give it the bins of \"rfft\"",
                       source_of(draft, is_complex));
    return operation->takes != RP_TAKES_REAL || check_real(draft, error);
}

static bool check_coordinates(const struct rp_form *form, struct rp_error *error)
{
    return (form->step != 0 && isfinite(form->start + form->step * (double)(form->length - 1))) ||
           rp_fail(error, RP_INVALID, "gives coordinates beyond the range of a double");
}

static bool is_same_for_every_sample(const struct rp_use *use)
{
    return use->source != RP_STREAMED && (use->length <= 1 || use->is_whole);
}

/* Narrows the operation's traits by the step's arguments, and adds the step to the plan's sums. */
static void finish_step(struct rp_plan *plan, struct rp_step *step)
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
    step->out.totalled |= step->in.totalled; /* a rule may have made the form afresh */
    plan->result = step->out;
}

static bool plan_step(const struct rp_plan_request *request, struct rp_plan *plan, size_t index,
                      struct rp_error *error)
{
    const struct rp_written *written = &plan->text->steps[plan->earlier_steps + index];
    struct rp_call *call = rp_written_parse(written, request->presets, error);
    if (!call)
        return false;
    const struct rp_operation *operation = call->operation;
    struct rp_step *step = &plan->steps[index];
    step->operation = operation;
    step->text = written->text;
    step->kernel = operation->kernel;
    step->in = step->out = plan->result;
    step->out.centered = false;

    struct rp_draft draft = {request, plan, step, call->arguments, call->argument_count};
    const bool planned = check_takes(&draft, operation, error) &&
                         (!operation->rule || operation->rule(&draft, error)) &&
                         check_coordinates(&step->out, error);
    free(call);
    if (planned)
        finish_step(plan, step);
    else
        rp_written_blame(written, error);
    return planned;
}

/* Its input is the total as the engine holds it, in double, and it goes on from the total's form. */
static bool begin_rest(struct rp_plan *plan, struct rp_error *error)
{
    struct rp_plan *rest = plan->rest = malloc(sizeof *rest);
    if (!rest)
        return rp_out_of_memory(error);
    *rest = (struct rp_plan){
        .is_double = plan->is_double,
        .load = {.type = rp_chunk_result_type(plan), .length = plan->result.length},
        .result = plan->result,
        .escape_steps = plan->escape_steps,
        .operand_count = plan->operand_count,
        .steps = plan->steps + plan->step_count,
        .earlier_steps = plan->step_count,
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
        if (rest->operands[i].columns)
            plan->operands[i] = rest->operands[i];
        plan->operands[i].streamed_length = streamed_length;
    }
    plan->operand_count = rest->operand_count;
}

/* Plans the chain's next steps, up to one that gathers the rows. */
static bool plan_part(const struct rp_plan_request *request, struct rp_plan *part, struct rp_error *error)
{
    while (!part->total && part->earlier_steps + part->step_count < part->text->count)
        if (!plan_step(request, part, part->step_count++, error))
            return false;
    return true;
}

static bool plan_steps(struct rp_plan *plan, struct rp_plan_request request, struct rp_error *error)
{
    request.max_taps = request.max_taps ? rp_min(request.max_taps, RP_MAX_TAPS) : RP_MAX_TAPS;
    request.max_escape = request.max_escape ? request.max_escape : UINT64_MAX;
    if (!plan_part(&request, plan, error))
        return false;
    if (plan->step_count < plan->text->count) {
        request.shape = (struct rp_shape){1, {plan->result.length}};
        request.axis = 0;
        if (!begin_rest(plan, error) || !plan_part(&request, plan->rest, error))
            return false;
        adopt_operands(plan, plan->rest);
    }
    return rp_check_all_used(&request, plan, error);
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

static void finish_part(struct rp_plan *plan)
{
    plan_load(plan);
    plan->result_type = rp_form_type(plan, &plan->result);
    plan->widest_bytes = widest_bytes(plan);
    for (struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        step->cost = rp_step_cost(plan, step, step->operation->cost);
    plan->row_cost = rp_plan_cost(plan);
}

struct rp_plan *rp_plan_make(const struct rp_plan_request *request, struct rp_error *error)
{
    if (!request->length) {
        rp_error_set(error, RP_INVALID, "a row has no samples: the array's axis has length 0");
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
        .load = {.type = request->type, .length = request->length},
        .result = {.length = request->length, .is_complex = rp_type_is_complex(request->type), .step = 1},
        .steps = (struct rp_step *)(plan + 1),
        .text = text,
    };
    if (!plan_steps(plan, *request, error)) {
        rp_plan_free(plan);
        return NULL;
    }
    for (struct rp_plan *part = plan; part; part = part->rest)
        finish_part(part);
    return plan;
}
