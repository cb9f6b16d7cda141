/* Rules of the operations that correct a scan's views before they are reconstructed. */
#include <inttypes.h>
#include <stdio.h>

#include "common/util.h"
#include "kernels/chain/planner/look.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/rules.h"

#define USUAL_RING_WIDTH 9

static const struct rp_use stand_in = {.source = RP_NUMBER, .length = 1};

/* The axes of each frame, if the array is a stack of them. Otherwise their count is 0. */
static struct rp_axes axes_of_frames(const struct rp_draft *draft, const struct rp_shape *shape)
{
    const struct rp_plan_request *request = draft->request;
    const bool is_like_input = shape->rank == request->shape.rank;
    if (shape->rank > 2)
        return is_like_input && request->planes ? (struct rp_axes){2, request->down_axis, request->axis}
                                                : rp_last_two_axes(shape->rank);
    if (shape->rank < 2 || shape->extents[0] == 1 || shape->extents[1] == 1)
        return (struct rp_axes){0};
    const unsigned across = is_like_input ? request->axis : 1;
    const bool is_frame =
        draft->plane || (is_like_input && shape->extents[!across] == request->shape.extents[!across]);
    return is_frame && !draft->plan->is_sinogram ? (struct rp_axes){0} : rp_row_axes(across);
}

static bool check_stack(const struct rp_draft *draft, const struct rp_offer *stack, struct rp_axes axes,
                        struct rp_error *error)
{
    const struct rp_item frame = rp_item_of(&stack->shape, axes);
    const struct rp_layout layout = rp_item_layout(&stack->shape, axes, false);
    const uint64_t height = draft->plane ? draft->plane->height : 1, width = draft->step->in.length;
    if (rp_type_is_complex(stack->type))
        return rp_fail(error, RP_INVALID, "needs real frames, but @%s is complex", stack->name);
    if ((frame.height != height && frame.height != 1) || (frame.width != width && frame.width != 1) ||
        !layout.outer || !layout.inner)
        return rp_fail(error, RP_INVALID,
                       "cannot use @%s of shape %s; a stack has one or more frames of %" PRIu64 " x %" PRIu64,
                       stack->name, rp_shape_text(&stack->shape).text, height, width);
    return !stack->kept ||
           rp_fail(error, RP_INVALID, "cannot average the kept @%s; keep its mean, or send it with the job",
                   stack->name);
}

/* A number, a frame, or a stack of frames, whose mean a first look takes. */
static bool use_frame(struct rp_draft *draft, const struct rp_argument *argument, const char *noun,
                      struct rp_use *use, struct rp_error *error)
{
    const char *word = argument->text ? argument->text : "0";
    const struct rp_offer *offer = *word == '@' ? rp_find_offer(draft->request, word, error) : NULL;
    const struct rp_axes axes = offer ? axes_of_frames(draft, &offer->shape) : (struct rp_axes){0};
    if (!axes.count)
        return rp_use_row(draft, word, use, error) &&
               (!use->is_complex ||
                rp_fail(error, RP_INVALID, "needs a real %s, but %s is complex", noun, word));

    *use = stand_in;
    const struct rp_plan_operand *stack =
        check_stack(draft, offer, axes, error) ? rp_use_in_look(draft->plan, offer, error) : NULL;
    return stack &&
           rp_need_look(
               draft, &(struct rp_look_request){"total mean", stack->name, axes, argument->key, noun}, error);
}

bool rp_rule_absorb(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const struct rp_argument *flat = &draft->arguments[0], *dark = rp_option(draft, "dark");
    if (!use_frame(draft, flat, "flat", &step->operand, error) ||
        !use_frame(draft, dark, "dark", &step->weights, error))
        return false;
    const bool are_numbers = *flat->text != '@' && (!dark->text || *dark->text != '@');
    return !are_numbers || step->operand.re > step->weights.re ||
           rp_fail(error, RP_INVALID, "needs the flat, %g, to be above the dark, %g", step->operand.re,
                   step->weights.re);
}

/* They lie as a total does: one plane for all views, as (down, across), whatever the input's own axes. */
static bool use_stripes(struct rp_draft draft, const char *word, struct rp_error *error)
{
    struct rp_plan_request one_item = *draft.request;
    one_item.shape = (struct rp_shape){1, {draft.step->in.length}};
    one_item.axis = 0;
    one_item.planes = false;
    draft.request = &one_item;
    return rp_use_real_array(&draft, word, "stripes", "@NAME", &draft.step->operand, error);
}

/* It subtracts the stripes, which a first look finds unless they are given. */
bool rp_rule_rings(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const char *stripes = rp_option(draft, "stripes")->text;
    const uint64_t width = rp_option_count(draft, "width", USUAL_RING_WIDTH);
    if (stripes)
        return use_stripes(*draft, stripes, error);
    char steps[sizeof "total mean | medfilt 18446744073709551615 residual=yes"];
    snprintf(steps, sizeof steps, "total mean | medfilt %" PRIu64 " residual=yes", width);
    step->operand = stand_in;
    return rp_check_centred_window(step, width, error) &&
           rp_need_look(draft, &(struct rp_look_request){steps, .key = "stripes", .noun = "stripes"}, error);
}
