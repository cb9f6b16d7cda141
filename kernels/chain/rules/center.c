/* The rule of `center`, the first look in which fbp and fdk run it, and their own notes on the views. */
#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/planner/look.h"
#include "kernels/chain/rules.h"
#include "kernels/chain/tomography/centering.h"

#define SEARCH_NS 3e7

/* For each of the step's values after the first. */
static const char *const mistakes[RP_CENTER_VALUES - 1] = {
    "opposite views agree poorly about any column, so the axis may be wrong; check the angles, give "
    "displaced=yes if it is near an edge, or give center=",
    "the views fit the opposite direction of turning much better; negate the arc or the angles",
    "the views look like counts, not absorbance, since they are brightest beside the object; put "
    "\"absorb FLAT\" before the reconstruction",
};

bool rp_rule_center(struct rp_draft *draft, struct rp_error *error)
{
    static const char *const names[RP_CENTER_VALUES] = {"center", "doubtful", "reversed", "counts"};
    struct rp_step *step = draft->step;
    const bool is_cone = rp_option(draft, "sod")->text;
    if (is_cone != (rp_option(draft, "sdd")->text != NULL))
        return rp_fail(error, RP_INVALID, "needs both sod and sdd, or neither");
    struct rp_scan *scan = rp_plan_alloc(draft->plan, sizeof *scan, error);
    if (!scan || !rp_read_detector(draft, is_cone, scan, error))
        return false;
    if (fabs(scan->tilt_sin) > fabs(scan->tilt_cos))
        return rp_fail(error, RP_INVALID,
                       "cannot find an axis that leans by more than 45 degrees; \"transpose\" the views");
    step->scan = scan;
    step->gather.setup_bytes = rp_geometry_bytes(scan);
    step->gather.emit_cost = SEARCH_NS;
    step->out = rp_named_form(names, RP_COUNT(names));
    return true;
}

bool rp_set_up_centering(const struct rp_step *step, const double *angles, const double *weights,
                         void *geometry, struct rp_error *error)
{
    return rp_set_up_scan(step, angles, weights, geometry, error) && rp_check_opposite_views(geometry, error);
}

static bool describes_detector(const char *key)
{
    unsigned ignored;
    return rp_parse_choice(key, "sod|sdd|angles|arc|pixel|middle|tilt|displaced", &ignored);
}

bool rp_need_center(const struct rp_draft *draft, struct rp_error *error)
{
    static const struct rp_finding finding = {"center", "the axis is at column", mistakes,
                                              RP_COUNT(mistakes)};
    const size_t size = sizeof "center" + strlen(draft->step->text);
    char *steps = malloc(size);
    if (!steps)
        return rp_out_of_memory(error);
    snprintf(steps, size, "center");
    for (const struct rp_argument *option = draft->arguments;
         option < draft->arguments + draft->argument_count; option++)
        if (option->text && describes_detector(option->key))
            rp_append(steps, size, " %s=%s", option->key, option->text);
    const bool noted = rp_need_look(
        draft, &(struct rp_look_request){steps, .key = "center", .noun = "center", .finding = &finding},
        error);
    free(steps);
    return noted;
}

void rp_review_scan(const void *geometry, void *sample, struct rp_notes *notes)
{
    double values[RP_CENTER_VALUES] = {0};
    rp_judge_sample(geometry, sample, values);
    for (size_t i = 0; i < RP_COUNT(mistakes); i++)
        if (values[1 + i] != 0)
            rp_note(notes, "%s", mistakes[i]);
}
