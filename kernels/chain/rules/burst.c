/* The rule of burst. */
#include <inttypes.h>
#include <math.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/rules.h"

/* The gated row has no mean, so bin 0 has no phase. This many samples give the two other bins that a line
 * needs. */
#define FEWEST_SAMPLES 4

/* Keeps the bins that "rfft | band LOW:HIGH" would. */
static bool choose_band(struct rp_step *step, struct rp_argument band, struct rp_error *error)
{
    const uint64_t n = step->in.length;
    const struct rp_form bins = {.length = n / 2 + 1, .step = 1 / ((double)n * fabs(step->in.step))};
    struct rp_step kept = {.in = bins, .out = bins};
    if (!rp_rule_band(&(struct rp_draft){.step = &kept, .arguments = &band, .argument_count = 1}, error)) {
        rp_error_prefix(error, "has a band that ");
        return false;
    }
    step->burst.first_bin = kept.slice.first;
    step->burst.last_bin = kept.slice.first + kept.slice.count - 1;
    return step->burst.last_bin > rp_max(step->burst.first_bin, 1) ||
           rp_fail(error, RP_INVALID, "needs a band with at least two bins above 0; the bins are %g apart",
                   bins.step);
}

static bool choose_width(struct rp_step *step, const char *text, struct rp_error *error)
{
    const double spacing = fabs(step->in.step);
    double width;
    if (!rp_parse_real(text, &width) || width < spacing)
        return rp_fail(error, RP_INVALID, "needs width to be at least the samples' step of %g, not \"%.60s\"",
                       spacing, text);
    step->burst.width = width / spacing;
    return true;
}

bool rp_rule_burst(struct rp_draft *draft, struct rp_error *error)
{
    static const char *const names[RP_BURST_COLUMNS] = {"position", "delay",     "phase",
                                                        "freq",     "amplitude", "rms"};
    struct rp_step *step = draft->step;
    if (step->in.length < FEWEST_SAMPLES)
        return rp_fail(error, RP_INVALID, "needs rows of at least %d samples, but they have %" PRIu64,
                       FEWEST_SAMPLES, step->in.length);
    step->transform.n = step->in.length;
    step->burst.gap = rp_option(draft, "gap")->real;
    step->out = rp_named_form(names, RP_COUNT(names));

    const struct rp_argument *band = rp_option(draft, "band"), *width = rp_option(draft, "width");
    return (!band->text || choose_band(step, *band, error)) &&
           (!width->text || choose_width(step, width->text, error));
}
