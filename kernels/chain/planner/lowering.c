/* An item has two axes, numbered 0 and 1, and a row is an item of one line. `transpose` only changes which of
 * them is across, and `frames` only how far apart their samples lie. A pass gathers steps along one axis. */
#include "kernels/chain/planner/lowering.h"

#include <string.h>

#include "common/util.h"
#include "kernels/chain/fits/fit.h"
#include "kernels/chain/planner/operation.h"
#include "kernels/chain/planner/row_plan.h"

/* So that a tile of whole planes stays in the cache. */
#define MOST_JOINED_SAMPLES 1024

struct lowering {
    struct rp_plan *plan;
    struct rp_error *error;
    struct rp_step *next_step; /* room for the passes' steps */

    uint64_t extents[2];
    unsigned across;
    bool is_complex;

    /* What the next pass will read, or the open one reads. */
    uint64_t pitches[2], item_samples;
    enum rp_type type;

    struct rp_pass *open; /* it takes more steps; or NULL */
    unsigned along;       /* the open pass's axis */
};

static void lay_out(struct lowering *state, unsigned inner)
{
    state->pitches[inner] = 1;
    state->pitches[!inner] = state->extents[inner];
    state->item_samples = state->extents[0] * state->extents[1];
}

static unsigned inner_axis(const struct lowering *state)
{
    if (state->extents[0] == 1 || state->extents[1] == 1)
        return state->extents[1] > 1;
    return state->pitches[1] == 1;
}

static struct rp_lines lines_along(const struct lowering *state, unsigned axis)
{
    const uint64_t count = state->extents[!axis], length = state->extents[axis];
    return (struct rp_lines){count, length, count > 1 ? state->pitches[!axis] : length,
                             length > 1 ? state->pitches[axis] : 1, state->item_samples};
}

static struct rp_lines whole_items(uint64_t samples)
{
    return (struct rp_lines){1, samples, samples, 1, samples};
}

static bool same_lines(const struct rp_lines *a, const struct rp_lines *b)
{
    return !memcmp(a, b, sizeof *a);
}

static enum rp_type working_type(const struct lowering *state)
{
    return rp_working_type(state->is_complex, state->plan->is_double);
}

static struct rp_pass *add_pass(struct lowering *state, enum rp_pass_kind kind, struct rp_lines from)
{
    struct rp_pass *pass = &state->plan->passes[state->plan->pass_count++];
    *pass = (struct rp_pass){kind, .from = from, .from_type = state->type};
    return pass;
}

static bool begin_row_plan(struct lowering *state, struct rp_pass *pass)
{
    const struct rp_plan *whole = state->plan;
    struct rp_plan *rows = pass->rows = rp_plan_alloc(state->plan, sizeof *rows, state->error);
    if (!rows)
        return false;
    *rows = (struct rp_plan){
        .is_double = whole->is_double,
        .input = {.length = pass->from.length, .is_complex = state->is_complex, .step = 1},
        .load = {state->type, pass->from.length},
        .operand_count = whole->operand_count,
        .steps = state->next_step,
    };
    rows->result = rows->input;
    for (size_t i = 0; i < whole->operand_count; i++) {
        rows->operands[i] = whole->operands[i];
        rows->operands[i].streamed_length = 0;
    }
    return true;
}

/* Where it does not matter which sample is which, a small plane is quicker as one line than as many short
 * ones. */
static void join_short_lines(struct rp_pass *pass)
{
    struct rp_plan *rows = pass->rows;
    const uint64_t samples = pass->from.item_samples;
    bool may_join =
        samples <= MOST_JOINED_SAMPLES && same_lines(&pass->from, &pass->to) && pass->from.count > 1;
    for (size_t i = 0; i < rows->step_count; i++)
        may_join &= rows->steps[i].ignores_position;
    if (!may_join)
        return;
    pass->from = pass->to = whole_items(samples);
    rows->load.length = rows->input.length = rows->result.length = samples;
    for (size_t i = 0; i < rows->step_count; i++)
        rows->steps[i].in.length = rows->steps[i].out.length = samples;
}

/* Its lines are written so that the samples of the `inner` axis lie side by side. */
static void close_pass(struct lowering *state, unsigned inner)
{
    struct rp_pass *pass = state->open;
    lay_out(state, inner);
    pass->to = lines_along(state, state->along);
    pass->to_type = state->type = working_type(state);
    pass->only_copies =
        !pass->rows->step_count && pass->from_type == pass->to_type && same_lines(&pass->from, &pass->to);
    join_short_lines(pass);
    rp_row_plan_finish(pass->rows);
    pass->cost = pass->rows->row_cost * (double)pass->from.count;
    state->open = NULL;
}

static void close_any_pass(struct lowering *state)
{
    if (state->open)
        close_pass(state, state->open->from.stride == 1 ? state->along : !state->along);
}

static bool open_pass(struct lowering *state, unsigned axis)
{
    close_any_pass(state);
    state->along = axis;
    state->open = add_pass(state, RP_PASS_LINES, lines_along(state, axis));
    return begin_row_plan(state, state->open);
}

/* Has the passes so far leave whole items in the working precision, with this axis as the inner one. */
static bool settle(struct lowering *state, unsigned inner)
{
    if (!state->open) {
        const struct rp_lines lines = lines_along(state, inner);
        if (state->plan->pass_count && rp_lines_are_rows(&lines))
            return true;
        if (!open_pass(state, inner_axis(state)))
            return false;
    }
    close_pass(state, inner);
    return true;
}

/* The operand's lines. A step that treats each sample alone may be `turned`, to run down the plane. */
static struct rp_pass_operand operand_of(const struct lowering *state, const struct rp_use *use, bool turned)
{
    const uint64_t count = state->extents[!state->along];
    const uint64_t pitch = turned ? use->across_pitch : use->down_pitch,
                   stride = turned ? use->down_pitch : use->across_pitch;
    const uint64_t length = !turned ? use->length : stride ? state->extents[state->along] : 1;
    return (struct rp_pass_operand){
        use->source,
        {count, length, count > 1 ? pitch : 0, length > 1 ? stride : 1, use->height * use->length},
    };
}

static bool is_array_by_sample(const struct rp_use *use)
{
    return (use->source == RP_SHARED || use->source == RP_STREAMED) && !use->is_whole;
}

/* A pass has one view of each operand. */
static bool operands_suit(const struct lowering *state, const struct rp_step *step, bool turned)
{
    const struct rp_use *use;
    for (size_t at = 0; (use = rp_step_use(step, at)); at++) {
        const struct rp_pass_operand *known = &state->open->operands[use->index];
        if (!is_array_by_sample(use) || !known->source)
            continue;
        const struct rp_pass_operand wanted = operand_of(state, use, turned);
        if (known->source != wanted.source || !same_lines(&known->lines, &wanted.lines))
            return false;
    }
    return true;
}

static void read_by_line(struct lowering *state, struct rp_use *use, bool turned)
{
    const struct rp_pass_operand operand = operand_of(state, use, turned);
    use->length = operand.lines.length;
    use->height = 1;
    if (use->source == RP_SHARED && !operand.lines.pitch)
        return;
    struct rp_plan_operand *listed = &state->open->rows->operands[use->index];
    if (use->source == RP_SHARED)
        listed->type = rp_working_type(use->is_complex, state->plan->is_double || listed->also_in_double);
    listed->streamed_length = use->length;
    use->source = RP_STREAMED;
    state->open->operands[use->index] = operand;
}

static struct rp_step *append(struct lowering *state, struct rp_plan *rows, const struct rp_step *planned)
{
    struct rp_step *step = state->next_step++;
    *step = *planned;
    rows->step_count++;
    return step;
}

static bool is_separable(const struct rp_step *step)
{
    return step->operation->is_separable;
}

static void *copy_of(struct lowering *state, const void *original, size_t bytes)
{
    void *copy = rp_plan_alloc(state->plan, bytes, state->error);
    return copy ? memcpy(copy, original, bytes) : NULL;
}

/* A pass changes its steps' uses, which some keep outside themselves. */
static bool copy_uses(struct lowering *state, struct rp_step *step)
{
    if (step->kernel == RP_KERNEL_MAP)
        return (step->map = copy_of(state, step->map, sizeof *step->map));
    if (step->kernel == RP_KERNEL_FIT)
        return (step->fit = copy_of(state, step->fit, sizeof *step->fit));
    return true;
}

static bool add_row_step(struct lowering *state, const struct rp_step *planned, unsigned axis)
{
    if (planned->kernel == RP_KERNEL_NONE)
        return true;
    const bool may_turn = planned->operation->by_element && !planned->reads_coordinates && !planned->in.named;
    const bool joins = state->open && (state->along == axis || may_turn) &&
                       operands_suit(state, planned, state->along != axis);
    if (!joins && !open_pass(state, axis))
        return false;

    const bool turned = state->along != axis;
    struct rp_step *step = append(state, state->open->rows, planned);
    if (turned) {
        step->in.length = step->out.length = state->extents[state->along];
        step->in.scalar = step->out.scalar = false;
    }
    if (is_separable(step)) { /* it may have changed places with a transform */
        step->in.is_complex = state->is_complex;
        step->out.is_complex =
            state->is_complex || step->kernel == RP_KERNEL_FFT || step->kernel == RP_KERNEL_IFFT;
    }
    if (!copy_uses(state, step))
        return false;
    struct rp_use *use;
    for (size_t at = 0; (use = (struct rp_use *)rp_step_use(step, at)); at++)
        if (is_array_by_sample(use))
            read_by_line(state, use, turned);
    rp_row_plan_add(state->open->rows, step);
    state->extents[state->along] = step->out.length;
    state->is_complex = step->out.is_complex;
    return true;
}

/* Separable steps along different axes commute. So however many follow one another, they take two passes. */
static bool add_separable_steps(struct lowering *state, const struct rp_step *first,
                                const struct rp_step *end)
{
    const unsigned across = state->across, sooner = state->open ? state->along : inner_axis(state);
    for (unsigned turn = 0; turn < 2; turn++) {
        const unsigned axis = sooner ^ turn;
        state->across = across;
        for (const struct rp_step *step = first; step < end; step++) {
            state->across ^= step->operation->scope == RP_SWAPS_AXES;
            const struct rp_step *part = axis == state->across ? rp_step_across(step) : step->down;
            if (part && !add_row_step(state, part, axis))
                return false;
        }
    }
    return true;
}

static void take_form(struct lowering *state, const struct rp_form *form)
{
    state->extents[state->across] = form->length;
    state->extents[!state->across] = rp_max(form->height, 1);
    state->is_complex = form->is_complex;
}

static void cut_windows(struct lowering *state, const struct rp_step *step)
{
    close_any_pass(state);
    take_form(state, &step->out);
    state->pitches[state->across] = 1;
    state->pitches[!state->across] = step->hop;
}

static bool add_whole_planes(struct lowering *state, const struct rp_step *step)
{
    if (!settle(state, state->across))
        return false;
    if (step->operation->gathers) {
        struct rp_pass *pass = add_pass(state, RP_PASS_ADD, whole_items(state->item_samples));
        pass->step = step;
        pass->to_type = state->type;
        pass->cost = step->cost;
        return true;
    }
    struct rp_pass *pass = add_pass(state, RP_PASS_PLANES, whole_items(state->item_samples));
    take_form(state, &step->out);
    lay_out(state, state->across);
    pass->step = step;
    pass->to = whole_items(state->item_samples);
    pass->to_type = state->type = working_type(state);
    pass->cost = step->cost;
    return true;
}

/* A step on whole planes that runs a kernel for rows, on each plane as one row. */
static bool add_plane_as_row(struct lowering *state, const struct rp_step *planned)
{
    const struct rp_lines lines = lines_along(state, state->across);
    if ((state->open || !rp_lines_are_rows(&lines)) && !settle(state, state->across))
        return false;
    struct rp_step step = *planned;
    step.in.length = rp_form_samples(&planned->in);
    step.out.length = rp_form_samples(&planned->out);
    step.in.height = step.out.height = 0;
    take_form(state, &step.in);
    lay_out(state, state->across);
    if (!add_row_step(state, &step, state->across))
        return false;
    if (planned->out.height) {
        close_pass(state, state->across);
        take_form(state, &planned->out);
        lay_out(state, state->across);
    }
    return true;
}

static void add_emitting(struct lowering *state, const struct rp_step *step)
{
    struct rp_pass *pass = add_pass(state, RP_PASS_EMIT, (struct rp_lines){0});
    pass->step = step;
    pass->to = whole_items(state->item_samples);
    pass->to_type = state->type;
    pass->cost = step->gather.emit_cost;
}

static bool add_across_items(struct lowering *state, const struct rp_step *planned)
{
    const bool is_total = planned->kernel == RP_KERNEL_TOTAL;
    if (!settle(state, is_total ? state->across : inner_axis(state)))
        return false;
    struct rp_pass *pass = add_pass(state, RP_PASS_ACROSS, whole_items(state->item_samples));
    if (!begin_row_plan(state, pass))
        return false;
    struct rp_plan *rows = pass->rows;
    struct rp_step *step = append(state, rows, planned);
    step->in = step->out = rows->input;
    step->out.totalled = is_total;
    rows->total = is_total ? state->plan->total : RP_NO_TOTAL;
    rp_row_plan_add(rows, step);
    rp_row_plan_finish(rows);
    pass->step = step;
    pass->to = pass->from;
    pass->to_type = rp_chunk_result_type(rows);
    pass->cost = rows->row_cost;
    return true;
}

static bool add_step(struct lowering *state, const struct rp_step *step)
{
    if (step->operation->scope == RP_CUTS_WINDOWS) {
        cut_windows(state, step);
        return true;
    }
    if (step->kernel == RP_KERNEL_NONE)
        return true;
    if (step->operation->scope == RP_WHOLE_PLANES)
        return (step->kernel == RP_KERNEL_FIT ? add_plane_as_row : add_whole_planes)(state, step);
    if (step->operation->across_rows)
        return add_across_items(state, rp_step_across(step));
    if (!add_row_step(state, rp_step_across(step), state->across))
        return false;
    state->across ^= step->in.height && !step->out.height; /* a value for each row lies down the plane */
    return true;
}

static uint64_t item_bytes(const struct rp_lines *lines, enum rp_type type)
{
    uint64_t bytes;
    return __builtin_mul_overflow(lines->item_samples, rp_type_size(type), &bytes) ? UINT64_MAX : bytes;
}

/* A result as large as the input may overwrite it. */
static bool could_overwrite_unread(const struct rp_plan *plan)
{
    const struct rp_pass *pass = plan->passes;
    return plan->pass_count == 1 && !same_lines(&pass->from, &pass->to) &&
           item_bytes(&pass->from, pass->from_type) == item_bytes(&pass->to, pass->to_type);
}

static bool add_last_pass(struct lowering *state, unsigned inner)
{
    if (!state->open && !open_pass(state, inner))
        return false;
    close_pass(state, inner);
    return !could_overwrite_unread(state->plan) || add_last_pass(state, inner);
}

static void sum_passes(struct rp_plan *plan)
{
    struct rp_halo later = {0};
    for (struct rp_pass *pass = plan->passes + plan->pass_count; pass-- > plan->passes;) {
        pass->halo = later;
        if (pass->kind == RP_PASS_ACROSS)
            later = (struct rp_halo){later.before + pass->step->halo.before,
                                     later.after + pass->step->halo.after};
        const enum rp_type written = rp_working_type(rp_type_is_complex(pass->to_type), plan->is_double);
        plan->widest_bytes = rp_max(plan->widest_bytes, item_bytes(&pass->to, written));
        if (pass->rows)
            plan->widest_bytes = rp_max(plan->widest_bytes, pass->rows->widest_bytes);
        plan->row_cost += pass->cost;
    }
}

bool rp_lower_to_passes(struct rp_plan *plan, bool input_transposed, bool result_transposed,
                        struct rp_error *error)
{
    /* A step makes two of either at most, and the two ends may take three more passes. */
    const size_t most = 2 * plan->step_count;
    struct lowering state = {plan, error, rp_plan_alloc(plan, most * sizeof(struct rp_step), error),
                             .across = 1, .type = plan->load.type};
    plan->passes = rp_plan_alloc(plan, (most + 3) * sizeof *plan->passes, error);
    if (!state.next_step || !plan->passes)
        return false;
    take_form(&state, &plan->input);
    lay_out(&state, state.across ^ input_transposed);
    if (plan->emits)
        add_emitting(&state, plan->emits);

    const struct rp_step *const end = plan->steps + plan->step_count;
    for (const struct rp_step *step = plan->steps, *next; step < end; step = next) {
        next = step + 1;
        while (is_separable(step) && next < end && is_separable(next))
            next++;
        if (!(is_separable(step) ? add_separable_steps(&state, step, next) : add_step(&state, step)))
            return false;
    }
    if (!plan->total && !plan->gathers && !add_last_pass(&state, state.across ^ result_transposed))
        return false;
    sum_passes(plan);
    return true;
}
