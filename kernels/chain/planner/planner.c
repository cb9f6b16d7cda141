#include "kernels/chain/planner/planner.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/planner/lowering.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/planner/row_plan.h"
#include "kernels/chain/planner/split.h"

/* So that a plane's bytes fit in 64 bits. */
#define MOST_PLANE_SAMPLES (UINT64_C(1) << 59)

static bool is_plane(const struct rp_form *form)
{
    return form->height;
}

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
    if (is_results(in) && !operation->by_element && operation->scope != RP_SWAPS_AXES)
        return rp_fail(error, RP_INVALID, "needs rows of samples, but %s gives %s",
                       source_of(draft, is_results), in->named ? "named columns" : "one value a row");
    if (operation->takes == RP_TAKES_COMPLEX && !in->is_complex)
        return rp_fail(error, RP_INVALID,
                       "needs complex rows, but %s gives real ones; give it the bins of \"rfft\"",
                       source_of(draft, is_complex));
    return operation->takes != RP_TAKES_REAL || check_real(draft, error);
}

/* A plane that is given to a step which takes none, or a row that is given to one which does. */
static bool check_scope(const struct rp_draft *draft, const struct rp_call *call, struct rp_error *error)
{
    const char *source = source_of(draft, is_plane);
    if (draft->plane)
        return call->operation->scope != RP_CUTS_WINDOWS ||
               rp_fail(error, RP_INVALID, "needs rows, but %s gives planes", source);
    if (!rp_call_needs_planes(call))
        return true;
    const bool follows_rows = draft->request->planes || strcmp(source, "the input") != 0;
    if (call->operation->takes_frames && (follows_rows || draft->request->shape.rank < 3))
        return true;
    if (follows_rows)
        return rp_fail(error, RP_INVALID, "needs planes, but %s gives rows", source);
    return rp_fail(error, RP_INVALID, "needs planes, but the input gives rows; %s",
                   draft->request->shape.rank > 1 ? "name two axes, as in --axis 0,1 (axis=(0, 1))"
                                                  : "\"frames\" cuts a row into a plane");
}

static bool has_finite_coordinates(double start, double step, uint64_t count)
{
    return step != 0 && isfinite(start + step * (double)(count - 1));
}

static bool check_form(const struct rp_form *form, struct rp_error *error)
{
    if (form->height && form->length > MOST_PLANE_SAMPLES / form->height)
        return rp_fail(error, RP_LIMIT, "gives planes of %" PRIu64 " x %" PRIu64 ", which no memory can hold",
                       form->height, form->length);
    return (has_finite_coordinates(form->start, form->step, form->length) &&
            (!form->height || has_finite_coordinates(form->down_start, form->down_step, form->height))) ||
           rp_fail(error, RP_INVALID, "gives coordinates beyond the range of a double");
}

static bool apply_rule(struct rp_draft draft, struct rp_call *call, struct rp_error *error)
{
    draft.arguments = call->arguments;
    draft.argument_count = call->argument_count;
    draft.step->out = draft.step->in;
    draft.step->out.centered = false;
    return (!call->operation->rule || call->operation->rule(&draft, error)) &&
           check_form(&draft.step->out, error);
}

/* The form of a plane's rows, once a step has worked on each. */
static struct rp_form stacked(struct rp_form row, const struct rp_form *plane)
{
    if (row.scalar)
        return (struct rp_form){.length = plane->height,
                                .is_complex = row.is_complex,
                                .start = plane->down_start,
                                .step = plane->down_step,
                                .totalled = row.totalled,
                                .bins = plane->down_bins};
    row.height = plane->height;
    row.down_start = plane->down_start;
    row.down_step = plane->down_step;
    row.down_bins = plane->down_bins;
    return row;
}

/* Plans the call for the rows of a plane, and makes `plane` what it leaves. */
static struct rp_step *plan_on_rows(struct rp_draft draft, struct rp_call *call, struct rp_form *plane,
                                    struct rp_error *error)
{
    struct rp_step *part = rp_plan_alloc(draft.plan, sizeof *part, error);
    if (!part)
        return NULL;
    *part = *draft.step;
    part->in = *plane;
    part->in.height = 0;
    draft.step = part;
    draft.plane = plane;
    if (!apply_rule(draft, call, error))
        return NULL;
    *plane = stacked(part->out, plane);
    return check_form(plane, error) ? part : NULL;
}

static bool plan_on_plane(struct rp_draft draft, struct rp_call *call, struct rp_error *error)
{
    struct rp_step *step = draft.step;
    const struct rp_form in = step->in;
    struct rp_form plane = in;
    const struct rp_step *across = plan_on_rows(draft, call, &plane, error), *down = NULL;
    if (!across)
        return false;
    if (call->down) {
        plane = rp_form_transposed(&plane);
        if (!(down = plan_on_rows(draft, call->down, &plane, error))) {
            rp_append(error->message, sizeof error->message, " (down the plane)");
            return false;
        }
        plane = rp_form_transposed(&plane);
    }
    *step = *across;
    step->in = in;
    step->out = plane;
    step->across = across;
    step->down = down;
    return true;
}

static bool plan_gathering(struct rp_draft draft, struct rp_call *call, struct rp_error *error)
{
    struct rp_step *step = draft.step;
    if (step->in.totalled)
        return rp_fail(error, RP_INVALID, "needs a stack of planes, but the steps before it leave only one");
    const uint64_t planes = step->in.stacked ? step->in.stacked : rp_request_items(draft.request);
    if (!planes)
        return rp_fail(error, RP_INVALID, "needs at least one plane, but the array has none");
    step->gather = (struct rp_gather){.planes = planes, .batch_planes = planes};
    draft.plan->gathers = step;
    if (!apply_rule(draft, call, error))
        return false;
    step->out.totalled = !step->out.stacked;
    return true;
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
    step->in = plan->result;

    const struct rp_draft draft = {request, plan, step, .plane = step->in.height ? &step->in : NULL};
    const bool on_rows = draft.plane && (operation->scope == RP_ALONG_ROWS || call->down);
    const bool planned = check_scope(&draft, call, error) && check_takes(&draft, operation, error) &&
                         (on_rows              ? plan_on_plane
                          : operation->gathers ? plan_gathering
                                               : apply_rule)(draft, call, error);
    rp_call_free(call);
    if (planned)
        rp_row_plan_add(plan, step);
    else
        rp_written_blame(written, error);
    return planned;
}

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
        if (!plan_step(request, part, part->step_count++, error))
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
    bool found = is_plane(&part->input) || part->emits;
    for (size_t i = 0; i < part->step_count; i++)
        found |= is_plane(&part->steps[i].out);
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
    if (!check_form(&input, error)) {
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
