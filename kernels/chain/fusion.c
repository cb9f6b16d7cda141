#include "kernels/chain/fusion.h"

struct cursor {
    const struct rp_step *next, *end;
};

static bool finished(struct cursor *cursor)
{
    while (cursor->next < cursor->end && cursor->next->kernel == RP_KERNEL_NONE)
        cursor->next++;
    return cursor->next == cursor->end;
}

/* The next step, if it runs this kernel. */
static const struct rp_step *take(struct cursor *cursor, enum rp_kernel kernel)
{
    return !finished(cursor) && cursor->next->kernel == kernel ? cursor->next++ : NULL;
}

/* The next slices of `length` columns, as one. */
static struct rp_slice take_slices(struct cursor *cursor, uint64_t length)
{
    struct rp_slice all = {0, 1, length};
    for (const struct rp_step *step; (step = take(cursor, RP_KERNEL_SLICE));)
        all = rp_slice_within(all, step->slice);
    return all;
}

static void take_bins(struct cursor *cursor, struct rp_fusion *fusion)
{
    fusion->bins = take_slices(cursor, fusion->rfft->out.length);
    if ((fusion->spectrum = take(cursor, RP_KERNEL_MUL)) ||
        (fusion->spectrum = take(cursor, RP_KERNEL_MULCONJ)) ||
        (fusion->spectrum = take(cursor, RP_KERNEL_DIV))) {
        fusion->spectrum_bins = take_slices(cursor, fusion->bins.count);
        fusion->bins = rp_slice_within(fusion->bins, fusion->spectrum_bins);
    }
}

static bool take_ending(struct cursor *cursor, struct rp_fusion *fusion)
{
    if ((fusion->measure = take(cursor, RP_KERNEL_ABS)) || (fusion->measure = take(cursor, RP_KERNEL_POWER)))
        return true;
    fusion->measure = take(cursor, RP_KERNEL_PHASE);
    if (!fusion->measure)
        fusion->fit = take(cursor, RP_KERNEL_PHASEFIT);
    else if (take(cursor, RP_KERNEL_UNWRAP) && !(fusion->fit = take(cursor, RP_KERNEL_LINFIT)))
        return false;
    fusion->pick = take(cursor, RP_KERNEL_PICK);
    return !fusion->fit || (!fusion->fit->operand.source && !fusion->fit->weights.source);
}

bool rp_fusion_of(const struct rp_plan *plan, struct rp_fusion *fusion)
{
    struct cursor cursor = {plan->steps, plan->steps + plan->step_count};
    *fusion = (struct rp_fusion){.center = take(&cursor, RP_KERNEL_DC)};
    if (!fusion->center)
        fusion->center = take(&cursor, RP_KERNEL_DETREND);
    fusion->window = take(&cursor, RP_KERNEL_WINDOW);
    fusion->rfft = take(&cursor, RP_KERNEL_RFFT);
    if (plan->is_double || !fusion->rfft)
        return false;

    const uint64_t n = fusion->rfft->transform.n;
    if (n < RP_FUSED_SHORTEST || n > RP_FUSED_LONGEST || (n & (n - 1)) || n < fusion->rfft->in.length)
        return false;

    take_bins(&cursor, fusion);
    return take_ending(&cursor, fusion) && finished(&cursor);
}
