/* Rules of the operations that treat each column alone: element by element, or across rows. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "common/text.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/rules.h"

#define USUAL_ESCAPE_LIMIT 200

bool rp_rule_to_real(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->out.is_complex = false;
    return true;
}

bool rp_rule_to_complex(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->out.is_complex = true;
    return true;
}

bool rp_rule_conj(struct rp_draft *draft, struct rp_error *error)
{
    if (!draft->step->in.is_complex)
        draft->step->kernel = RP_KERNEL_NONE;
    return true;
}

bool rp_rule_real(struct rp_draft *draft, struct rp_error *error)
{
    return rp_rule_conj(draft, error) && rp_rule_to_real(draft, error);
}

bool rp_rule_arithmetic(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    if (!rp_use_row(draft, draft->arguments[0].text, &step->operand, error))
        return false;
    step->out.is_complex |= step->operand.is_complex;
    return true;
}

bool rp_rule_lut(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    if (!rp_use_table(draft, draft->arguments[0].text, &step->operand, error))
        return false;
    step->lut = (struct rp_lut){rp_option(draft, "low")->real, (double)(step->operand.length - 1)};
    if (!rp_option_number(draft, "high", &step->lut.high, error))
        return false;
    if (step->lut.low >= step->lut.high)
        return rp_fail(error, RP_INVALID, "needs low, %g, to be below high, %g", step->lut.low,
                       step->lut.high);
    return isnormal((double)(step->operand.length - 1) / (step->lut.high - step->lut.low)) ||
           rp_fail(error, RP_INVALID, "spaces its table beyond the range of a double");
}

bool rp_rule_escape(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    step->escape.limit = rp_option_count(draft, "limit", USUAL_ESCAPE_LIMIT);
    if (step->escape.limit > (draft->request->max_escape - draft->plan->escape_steps) / step->in.length)
        return rp_fail(error, RP_LIMIT,
                       "may take %" PRIu64 " steps for each of %" PRIu64
                       " columns; for a whole chain, limits.escape is %" PRIu64,
                       step->escape.limit, step->in.length, draft->request->max_escape);
    draft->plan->escape_steps += step->escape.limit * step->in.length;
    return rp_use_number(rp_option(draft, "c")->text, &step->operand, error) && rp_rule_to_real(draft, error);
}

bool rp_rule_stencil(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_stencil *stencil = &draft->step->stencil;
    for (char *rest = draft->arguments[0].text, *tap; (tap = strsep(&rest, ",")); stencil->count++) {
        if (stencil->count == draft->request->max_taps)
            return rp_fail(error, RP_LIMIT, "has too many taps; limits.taps is %u", stencil->count);
        if (!rp_parse_real(tap, &stencil->taps[stencil->count]))
            return rp_fail(error, RP_INVALID,
                           "needs finite numbers between its commas, with no spaces, not \"%.60s\"", tap);
    }
    const char *origin_text = rp_option(draft, "origin")->text;
    uint64_t origin = 0;
    if (origin_text && (!rp_parse_count(origin_text, &origin) || origin >= stencil->count))
        return rp_fail(error, RP_INVALID, "needs origin to be one of its taps, from 0 to %u",
                       stencil->count - 1);
    stencil->origin = (unsigned)origin;
    stencil->nearest = rp_option(draft, "edge")->choice == 1;
    draft->step->halo = (struct rp_halo){origin, stencil->count - 1 - origin};
    return true;
}

bool rp_rule_total(struct rp_draft *draft, struct rp_error *error)
{
    if (draft->step->in.totalled)
        draft->step->kernel = RP_KERNEL_NONE; /* one row is its own total */
    else
        draft->plan->total = draft->arguments[0].choice == 1 ? RP_TOTAL_MEAN : RP_TOTAL_SUM;
    draft->step->out.totalled = true;
    return true;
}
