/* The starts of a built-in model, in the order in which to try them. */
#pragma once

#include "kernels/chain/fits/guess_shape.h"
#include "kernels/chain/fits/guess_tone.h"

/* Try the first. Try the second if that fails, or if it is a rival; but never if it explains nothing. */
struct rp_fit_starts {
    struct rp_fit_guess first, second;
    mask is_rival;
};

/* Counts have no likelihood under a curve that goes below 0. */
FIT_INLINE void rp_fit_keep_positive(struct rp_fit_guess *guess, int model, vec mean)
{
    vec *amplitude = &guess->values[RP_FIT_AMPLITUDE];
    vec *offset = &guess->values[model == RP_FIT_DECAY ? 2 : model == RP_FIT_SPOT ? 4 : 3];
    *offset = larger(*offset, 0.05 * mean);
    *amplitude =
        model == RP_FIT_SINE ? smaller(*amplitude, 0.95 * *offset) : larger(*amplitude, -0.95 * *offset);
}

FIT_INLINE struct rp_fit_starts rp_fit_guess_starts(const fit_row *row, const struct rp_fit_survey *survey,
                                                    int model, bool is_poisson,
                                                    const struct rp_fit_hints *hints)
{
    struct rp_fit_guess one, other = rp_fit_no_guess();
    if (model == RP_FIT_SINE) {
        one = rp_fit_guess_tone(row, survey, hints);
    } else if (model == RP_FIT_DECAY) {
        const struct rp_fit_extent x = rp_fit_extent_of(row, false);
        one = rp_fit_guess_decay(row, survey, hints, x.least, x.most);
        other = rp_fit_guess_decay(row, survey, hints, x.most, x.least);
    } else {
        rp_fit_guess_bumps(row, survey, model, hints, &one, &other);
    }
    if (is_poisson) {
        rp_fit_keep_positive(&one, model, survey->mean);
        rp_fit_keep_positive(&other, model, survey->mean);
    }
    const mask swaps = other.explained > one.explained;
    const struct rp_fit_guess first = rp_fit_choose_guess(swaps, other, one),
                              second = rp_fit_choose_guess(swaps, one, other);
    /* A decay and a growth are both nearly a line, and so are always close. */
    const struct rp_fit_starts starts = {
        first, second, second.explained > (model == RP_FIT_DECAY ? 0.98 : 0.5) * first.explained};
    return starts;
}
