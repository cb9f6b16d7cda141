#include "kernels/chain/planner/notes.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/fits/fit.h"
#include "kernels/chain/fits/models.h"
#include "kernels/chain/planner/split.h"
#include "kernels/chain/tomography/scan.h"

struct review {
    const struct rp_plan *plan;
    const struct rp_shape *shape;
    unsigned axis;
    uint64_t rows; /* or planes */
    unsigned longest_other_axis;
    struct rp_notes *notes;
};

static struct rp_step_label label(const struct review *review, const struct rp_step *step)
{
    const struct rp_plan *plan = review->plan;
    return rp_written_label(&plan->text->steps[plan->earlier_steps + (size_t)(step - plan->steps)]);
}

/* Along the rows, or down the plane. */
static bool any_part(const struct rp_step *step, bool (*holds)(const struct rp_step *))
{
    return holds(step) || (step->down && holds(step->down));
}

static bool misses_negative_bins(const struct rp_step *part)
{
    return part->seeks_negative && part->in.bins == RP_BINS_FROM_ZERO && part->in.start >= 0;
}

static bool gets_shifted_bins(const struct rp_step *part)
{
    return part->operation->needs_unshifted_bins && part->in.bins == RP_BINS_SHIFTED;
}

static bool inverts_falling_coordinates(const struct rp_step *part)
{
    return part->operation->inverts_coordinates && part->in.step < 0;
}

static void review_frequencies(const struct review *review, const struct rp_step *step)
{
    const char *both_ways = step->down ? "2" : "";
    if (any_part(step, misses_negative_bins))
        rp_note(review->notes,
                "%s finds no negative frequencies, since fft counts its bins up from 0; put \"fftshift%s\" "
                "before it",
                label(review, step).text, both_ways);
    if (any_part(step, gets_shifted_bins))
        rp_note(review->notes,
                "%s takes the first column for frequency 0, but fftshift has moved that to the middle; put "
                "\"ifftshift%s\" before it",
                label(review, step).text, both_ways);
}

static void review_halo(const struct review *review, const struct rp_step *step)
{
    if (!step->halo.before && !step->halo.after)
        return;
    if (step->in.totalled)
        rp_note(review->notes,
                "%s combines neighbouring rows, but total has left only one; put it before total",
                label(review, step).text);
    else if (review->rows == 1 && step->in.height)
        rp_note(review->notes,
                "%s combines neighbouring planes, not rows, and there is only one; to combine its rows, use "
                "\"transpose | convolve\"",
                label(review, step).text);
    else if (review->rows == 1)
        rp_note(review->notes,
                "%s combines neighbouring rows, not samples, and this array is a single row; to combine its "
                "samples, give them as a column",
                label(review, step).text);
}

static void review_positions(const struct review *review, const struct rp_step *step, double start,
                             double spacing)
{
    if (!review->plan->is_double && fabs(start) * FLT_EPSILON > fabs(spacing))
        rp_note(review->notes,
                "%s gives positions near %g in single precision, which cannot tell columns %g apart; ask for "
                "the precision f64, or count the coordinates from 0",
                label(review, step).text, start, fabs(spacing));
}

static void review_scan(const struct review *review, const struct rp_step *step)
{
    const struct rp_scan *scan = step->scan;
    const double share = (scan->center + 0.5) / (double)scan->columns;
    if (!scan->is_displaced && fabs(share - 0.5) > 0.3)
        rp_note(review->notes,
                "%s has the axis near the detector's edge: center is a column, not a shift from the middle; "
                "if the axis does lie there, add displaced=yes",
                label(review, step).text);
    if (scan->rows == 1 && scan->all_slices > 1)
        rp_note(review->notes,
                "%s spreads one row over %" PRIu64
                " slices, which lowers their values; for one slice, make the row "
                "thinner than a voxel with \"coords step=%.2g,%g\"",
                label(review, step).text, scan->all_slices,
                step->in.down_step / (double)(scan->all_slices + 1), step->in.step);
}

/* Any unknown name in a formula is a parameter, so one that has no setting may be a mistake. */
static void review_parameters(const struct review *review, const struct rp_step *step)
{
    const struct rp_fit *fit = step->fit;
    const struct rp_built_in_model *model = NULL;
    char unset[120] = "";
    for (int i = 0; i < fit->count; i++) {
        if (fit->starts[i].source || isfinite(fit->low[i]) || isfinite(fit->high[i]))
            continue;
        rp_append(unset, sizeof unset, "%s\"%s\"", *unset ? ", " : "", fit->names[i]);
        model = model ? model : rp_find_built_in_model(fit->names[i]);
    }
    if (model)
        rp_note(review->notes,
                "%s has no start for %s; \"%s\" is a parameter here, since a built-in model cannot be part "
                "of a formula",
                label(review, step).text, unset, model->name);
    else if (*unset && fit->count == 1 && !fit->program.work)
        rp_note(review->notes,
                "%s fits a constant called %s, which has no start; the built-in models are gauss, lorentz, "
                "decay, sine and, for fit2, spot",
                label(review, step).text, unset);
    else if (*unset)
        rp_note(
            review->notes,
            "%s has no start for %s, and takes 1; any name but x and the functions is a parameter, so check "
            "the spelling, or add NAME=START",
            label(review, step).text, unset);
}

static void review_fit(const struct review *review, const struct rp_step *step)
{
    const struct rp_fit *fit = step->fit;
    const bool is_bump =
        fit->model == RP_FIT_GAUSS || fit->model == RP_FIT_LORENTZ || fit->model == RP_FIT_SPOT;
    if (fit->model == RP_FIT_FORMULA)
        review_parameters(review, step);
    else if (step->in.height && fit->model != RP_FIT_SPOT && !fit->inputs[RP_FIT_X].use.source)
        rp_note(review->notes,
                "%s fits one curve of x to all the rows of a plane; a round peak is \"fit2 spot\"",
                label(review, step).text);
    if (rp_form_samples(&step->in) == (uint64_t)fit->free_count)
        rp_note(review->notes,
                "%s has as many parameters as samples, so no fit can converge; fix a parameter, or give it "
                "more samples",
                label(review, step).text);
    if (is_bump && !fit->gives_curve && !fit->inputs[RP_FIT_X].use.source)
        review_positions(review, step, fit->x_start, fit->x_step);
}

/* With as many rows as columns, a vector could lie along either. */
static void review_operand(const struct review *review, const struct rp_step *step, const struct rp_use *use)
{
    const uint64_t length = step->operation->by_element ? step->out.length : step->in.length;
    if (length < 2 || review->rows != length ||
        review->shape->extents[review->longest_other_axis] != length || use->is_whole)
        return;
    const struct rp_plan_operand *operand = &review->plan->operands[use->index];
    if (use->source == RP_STREAMED && use->length == 1)
        rp_note(review->notes,
                "%s reads @%s as one value for each row, but it also fits as one row for all; for that, give "
                "it the shape (%" PRIu64 ")",
                label(review, step).text, operand->name, length);
    /* NumPy lays a plain vector along the last axis. */
    if (use->source == RP_SHARED && use->length == length && operand->rows == 1 && review->shape->rank == 2 &&
        review->axis == 0)
        rp_note(review->notes,
                "%s reads @%s as one row for all, along axis 0, but it also fits as one value for each row; "
                "for that, give it the shape (1, %" PRIu64 ")",
                label(review, step).text, operand->name, length);
}

/* Later transforms inherit the direction, so one note is enough. */
static void review_direction(const struct review *review)
{
    const struct rp_plan *plan = review->plan;
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!any_part(step, inverts_falling_coordinates))
            continue;
        rp_note(review->notes,
                "%s gets falling coordinates, so those that it gives are negative; for positive ones, put "
                "\"flip\" before it",
                label(review, step).text);
        return;
    }
}

/* A MATLAB column vector, as a rule. */
static void review_axis(const struct review *review)
{
    const struct rp_plan *plan = review->plan;
    if (plan->load.length != 1 || review->rows < 2)
        return;
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->operation->by_element || step->kernel == RP_KERNEL_NONE)
            continue;
        rp_note(review->notes,
                "%s works along rows of one sample, since the array is %s; did you mean --axis %u (axis=%u)?",
                label(review, step).text, rp_shape_text(review->shape).text, review->longest_other_axis,
                review->longest_other_axis);
        return;
    }
}

void rp_plan_notes(const struct rp_plan *plan, const struct rp_shape *shape, unsigned axis,
                   struct rp_notes *notes)
{
    struct review review = {plan, shape, axis, .rows = 1, .longest_other_axis = axis, .notes = notes};
    for (unsigned other = 0; other < shape->rank; other++) {
        if (other == axis)
            continue;
        review.rows *= shape->extents[other];
        if (review.longest_other_axis == axis ||
            shape->extents[other] > shape->extents[review.longest_other_axis])
            review.longest_other_axis = other;
    }
    if (plan->input.height)
        review.rows /= plan->input.height;
    else
        review_axis(&review);
    review_direction(&review);
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        review_frequencies(&review, step);
        review_halo(&review, step);
        if (step->kernel == RP_KERNEL_FBP)
            review_scan(&review, step);
        if (step->kernel == RP_KERNEL_FIT)
            review_fit(&review, step);
        if (step->operation->gives_positions)
            review_positions(&review, step, step->in.start, step->in.step);
        if (step->operation->gives_positions && step->operation->scope == RP_WHOLE_PLANES)
            review_positions(&review, step, step->in.down_start, step->in.down_step);
        for (size_t at = 0; !plan->pass_count && rp_step_use(step, at); at++)
            review_operand(&review, step, rp_step_use(step, at));
    }
}
