#include "kernels/chain/planner/fusion.h"

#include "kernels/chain/planner/operation.h"

struct step_cursor {
    const struct rp_step *next, *end;
};

static bool finished(struct step_cursor *cursor)
{
    while (cursor->next < cursor->end && cursor->next->kernel == RP_KERNEL_NONE)
        cursor->next++;
    return cursor->next == cursor->end;
}

/* The next step, if it can play this part. */
static const struct rp_step *take(struct step_cursor *cursor, enum rp_fused_part part)
{
    return !finished(cursor) && cursor->next->operation->fuses_as == part ? cursor->next++ : NULL;
}

/* The next slices of `length` columns, as one. */
static struct rp_slice take_slices(struct step_cursor *cursor, uint64_t length)
{
    struct rp_slice all = {0, 1, length};
    for (const struct rp_step *step; (step = take(cursor, RP_FUSED_SLICE));)
        all = rp_slice_within(all, step->slice);
    return all;
}

static void take_bins(struct step_cursor *cursor, struct rp_fusion *fusion)
{
    fusion->bins = take_slices(cursor, fusion->rfft->out.length);
    if ((fusion->spectrum = take(cursor, RP_FUSED_SPECTRUM))) {
        fusion->spectrum_bins = take_slices(cursor, fusion->bins.count);
        fusion->bins = rp_slice_within(fusion->bins, fusion->spectrum_bins);
    }
}

static bool take_ending(struct step_cursor *cursor, struct rp_fusion *fusion)
{
    if ((fusion->measure = take(cursor, RP_FUSED_MAGNITUDE)))
        return true;
    fusion->measure = take(cursor, RP_FUSED_PHASE);
    if (!fusion->measure)
        fusion->fit = take(cursor, RP_FUSED_PHASEFIT);
    else if (take(cursor, RP_FUSED_UNWRAP) && !(fusion->fit = take(cursor, RP_FUSED_LINFIT)))
        return false;
    fusion->pick = take(cursor, RP_FUSED_PICK);
    if (fusion->pick && fusion->pick->out.length > RP_FUSED_MOST_COLUMNS)
        return false;
    return !fusion->fit || (!fusion->fit->operand.source && !fusion->fit->weights.source);
}

bool rp_fusion_of(const struct rp_plan *plan, struct rp_fusion *fusion)
{
    struct step_cursor cursor = {plan->steps, plan->steps + plan->step_count};
    *fusion = (struct rp_fusion){.center = take(&cursor, RP_FUSED_CENTER)};
    fusion->window = take(&cursor, RP_FUSED_WINDOW);
    fusion->rfft = take(&cursor, RP_FUSED_TRANSFORM);
    if (plan->pass_count || plan->is_double || !fusion->rfft ||
        (fusion->center && fusion->center->detrend_order > 1))
        return false;

    const uint64_t n = fusion->rfft->transform.n;
    if (n < RP_FUSED_SHORTEST || n > RP_FUSED_LONGEST || (n & (n - 1)) || n < fusion->rfft->in.length)
        return false;

    take_bins(&cursor, fusion);
    return take_ending(&cursor, fusion) && finished(&cursor);
}
