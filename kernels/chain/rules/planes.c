/* Rules of the operations that make planes, or take them whole. */
#include "common/util.h"
#include "kernels/chain/planes/level.h"
#include "kernels/chain/planes/unwrap2.h"
#include "kernels/chain/rules.h"

bool rp_rule_frames(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const struct rp_form *in = &step->in;
    const uint64_t n = draft->arguments[0].count, hop = rp_option_count(draft, "hop", n);
    if (!rp_check_window_fits(step, n, error))
        return false;
    step->hop = hop;
    step->out = (struct rp_form){
        .length = n,
        .is_complex = in->is_complex,
        .step = in->step,
        .height = (in->length - n) / hop + 1,
        .down_start = in->start + (double)n / 2 * in->step,
        .down_step = (double)hop * in->step,
    };
    return true;
}

bool rp_rule_transpose(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->out = rp_form_transposed(&draft->step->in);
    return true;
}

bool rp_rule_peak2(struct rp_draft *draft, struct rp_error *error)
{
    static const char *const names[RP_PEAK2_COLUMNS] = {"y", "x", "value"};
    draft->step->out = rp_named_form(names, RP_COUNT(names));
    draft->step->refines = rp_option(draft, "refine")->choice == 1;
    return true;
}

bool rp_rule_unwrap2(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->transform.n = rp_poisson_lines(&draft->step->in).length;
    return true;
}

bool rp_rule_level(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const char *weights = rp_option(draft, "weights")->text;
    return rp_read_order(draft, RP_MAX_LEVEL_ORDER, &step->detrend_order, error) &&
           (!weights || rp_use_real_array(draft, weights, "weights", "@NAME", &step->weights, error));
}
