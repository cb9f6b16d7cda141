#include "kernels/chain/planner/step.h"

#include <inttypes.h>
#include <math.h>

#include "common/text.h"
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

bool rp_check_form(const struct rp_form *form, struct rp_error *error)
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
           rp_check_form(&draft.step->out, error);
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
    return rp_check_form(plane, error) ? part : NULL;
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

bool rp_plan_step(const struct rp_plan_request *request, struct rp_plan *plan, size_t index,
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
