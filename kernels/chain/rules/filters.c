/* Rules of the filters: filter, convolve, medfilt and smooth. */
#include <inttypes.h>
#include <math.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/rules.h"

#define USUAL_FILTER_ORDER 4
/* In cycles a sample. A cut-off so near to 0 or to half the rate lies there, but for rounding. */
#define CUT_OFF_MARGIN 1e-12
#define MOST_CONVOLVED_TAPS (UINT64_C(1) << 26)

/* Sets `cycles`, for each sample, unless the cut-off is left out. */
static bool parse_cut_off(const char *text, double spacing, double *cycles, struct rp_error *error)
{
    double frequency;
    if (!*text)
        return true;
    if (!rp_parse_real(text, &frequency))
        return rp_fail(error, RP_INVALID, "needs each cut-off to be a finite number, not \"%.60s\"", text);
    *cycles = frequency * spacing;
    if (*cycles < CUT_OFF_MARGIN)
        return rp_fail(error, RP_INVALID, "needs cut-offs above 0, not %g; for a low-pass, write :HIGH",
                       frequency);
    return *cycles <= 0.5 - CUT_OFF_MARGIN ||
           rp_fail(error, RP_INVALID, "needs cut-offs below half the sample rate, %g, not %g; %s",
                   0.5 / spacing, frequency,
                   spacing == 1 ? "give the rate before it, as in \"coords step=1/48000\""
                                : "for a high-pass, write LOW:");
}

static bool parse_cut_offs(char *text, double spacing, double *low, double *high, struct rp_error *error)
{
    const char *low_text = strsep(&text, ":");
    if (!text || (!*low_text && !*text))
        return rp_fail(error, RP_INVALID, "needs LOW:HIGH, or :HIGH for a low-pass, or LOW: for a high-pass");
    return parse_cut_off(low_text, spacing, low, error) && parse_cut_off(text, spacing, high, error) &&
           (*low < *high ||
            rp_fail(error, RP_INVALID, "needs LOW below HIGH; to take a band out, add stop=yes"));
}

bool rp_rule_filter(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const uint64_t order = rp_option_count(draft, "order", USUAL_FILTER_ORDER);
    double low = 0, high = 0.5;
    if (!parse_cut_offs(draft->arguments[0].text, fabs(step->in.step), &low, &high, error))
        return false;
    if (order > RP_MOST_FILTER_ORDER)
        return rp_fail(error, RP_INVALID, "needs an order from 1 to %d", RP_MOST_FILTER_ORDER);
    struct rp_section *sections = rp_plan_alloc(draft->plan, RP_MOST_SECTIONS * sizeof *sections, error);
    if (!sections)
        return false;

    const unsigned poles = (unsigned)order * (low > 0 && high < 0.5 ? 2 : 1);
    step->filter = (struct rp_filter){
        .sections = sections,
        .count = rp_butterworth((unsigned)order, low, high, rp_option(draft, "stop")->choice == 1, sections),
        .padding = rp_option(draft, "causal")->choice == 1 ? 0 : 3 * (poles + 1),
    };
    return step->in.length > step->filter.padding ||
           rp_fail(error, RP_INVALID,
                   "needs rows of more than %u samples, but they have %" PRIu64
                   "; lower its order, or add causal=yes",
                   step->filter.padding, step->in.length);
}

static bool parse_taps(struct rp_plan *plan, char *text, struct rp_convolution *convolution,
                       struct rp_error *error)
{
    double *taps = rp_plan_alloc(plan, (strlen(text) / 2 + 1) * sizeof *taps, error);
    if (!taps)
        return false;
    convolution->taps = taps;
    for (const char *tap; (tap = strsep(&text, ",")); convolution->count++)
        if (!rp_parse_real(tap, &taps[convolution->count]))
            return rp_fail(
                error, RP_INVALID,
                "needs @NAME, or finite numbers with commas and no spaces between them, not \"%.60s\"", tap);
    return true;
}

bool rp_rule_convolve(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    struct rp_convolution *convolution = &step->convolution;
    char *text = draft->arguments[0].text;
    if (*text == '@' ? !rp_use_taps(draft, text, &step->operand, error)
                     : !parse_taps(draft->plan, text, convolution, error))
        return false;
    if (step->operand.source)
        convolution->count = step->operand.length;
    if (convolution->count > MOST_CONVOLVED_TAPS)
        return rp_fail(error, RP_LIMIT, "has %" PRIu64 " taps, and may have at most %" PRIu64,
                       convolution->count, MOST_CONVOLVED_TAPS);
    step->out.is_complex |= step->operand.is_complex;

    /* A tap that lies further from the middle than the row is long meets no sample. */
    const uint64_t reach = rp_min(convolution->count / 2, step->in.length - 1);
    if (convolution->count > RP_MOST_DIRECT_TAPS)
        step->transform.n = rp_quick_transform_length(step->in.length + reach);
    return true;
}

bool rp_check_centred_window(const struct rp_step *step, uint64_t size, struct rp_error *error)
{
    if (size % 2 == 0)
        return rp_fail(error, RP_INVALID, "needs an odd N, so that its window has a middle");
    return rp_check_window_fits(step, size, error);
}

bool rp_rule_medfilt(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->median_size = draft->arguments[0].count;
    draft->step->gives_residual = rp_option(draft, "residual")->choice == 1;
    return rp_check_centred_window(draft->step, draft->step->median_size, error);
}

bool rp_rule_smooth(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const uint64_t size = draft->arguments[0].count;
    const char *order_text = rp_option(draft, "order")->text;
    uint64_t order = 0;
    if (!rp_check_centred_window(step, size, error))
        return false;
    if (size > RP_LONGEST_SMOOTHING)
        return rp_fail(error, RP_LIMIT, "may have a window of at most %d samples; put \"bin\" before it",
                       RP_LONGEST_SMOOTHING);
    const uint64_t most_order = rp_min(size - 1, RP_MOST_SMOOTHING_ORDER);
    if (order_text && (!rp_parse_count(order_text, &order) || order > most_order))
        return rp_fail(error, RP_INVALID, "needs an order from 0 to %" PRIu64 ", not \"%.60s\"", most_order,
                       order_text);
    step->smoothing = (struct rp_smoothing){(unsigned)size, (unsigned)order};
    return true;
}
