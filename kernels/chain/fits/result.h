/* What a search that has ended gives: whether it converged, its parameters and their errors. See method.h. */
#pragma once

#include "kernels/chain/fits/method.h"

FIT_INLINE unsigned rp_fit_fixed(const struct rp_fit_problem *problem)
{
    unsigned fixed = 0;
    FIT_FOR (i, problem->count)
        fixed |= (unsigned)(problem->low[i] == problem->high[i]) << i;
    return fixed;
}

/* What takes the curvature's inverse to the parameters' covariance. */
FIT_INLINE double rp_fit_noise(const struct rp_fit_problem *problem, const struct rp_fit_search *search)
{
    return problem->is_poisson ? 1 : search->sums.cost / problem->freedom;
}

/* Whether the search has converged, to the best fit so far, on parameters that the samples determine. If so,
 * `trial` holds those that draw the curve, and this gives their standard errors. */
FIT_INLINE bool rp_fit_conclude(const struct rp_fit_problem *problem, const struct rp_fit_search *search,
                                double *errors)
{
    if (!search->has_settled || search->sums.cost >= problem->cost_to_beat ||
        !rp_fit_factor(problem, &search->sums, search->scale, 0, rp_fit_fixed(problem)))
        return false;
    const double noise = rp_fit_noise(problem, search);
    bool is_determined = true;
    FIT_FOR (i, problem->count) {
        double unit[FIT_ROOM];
        FIT_FOR (j, problem->count)
            unit[j] = j == i;
        const double inverse = rp_fit_inverse_along(problem, i, unit);
        errors[i] = sqrt(noise * inverse);
        /* It may have lost all effect, as a peak's place does once its height has gone to 0. */
        const double curvature = search->sums.curvature[FIT_AT(i, i)];
        const bool has_faded = curvature < 1e-20 * search->scale[i] &&
                               search->best[i] * curvature * search->best[i] < 1e-24 * problem->energy;
        is_determined &= !has_faded && inverse * curvature * FIT_LEAST_PIVOT < 1;
    }
    return is_determined;
}

/* A tone is fitted by its phase at `origin`, and reported by that at x = 0. */
FIT_INLINE void rp_fit_report_tone(const struct rp_fit_problem *problem, double noise, double origin,
                                   double *values, double *errors)
{
    double slopes[RP_FIT_MOST_GUESSED] = {0, -FIT_TURN * origin, 1}; /* of the one by the other */
    errors[RP_FIT_PHASE] = sqrt(noise * rp_fit_inverse_along(problem, RP_FIT_FREQ, slopes));
    const double amplitude = values[RP_FIT_AMPLITUDE], freq = values[RP_FIT_FREQ];
    const double at_zero = values[RP_FIT_PHASE] / FIT_TURN - freq * origin;
    const double turns = (freq < 0 ? -at_zero : at_zero) + (amplitude < 0 ? 0.5 : 0);
    values[RP_FIT_AMPLITUDE] = fabs(amplitude);
    values[RP_FIT_FREQ] = fabs(freq);
    values[RP_FIT_PHASE] = FIT_TURN * (turns - rint(turns));
}

/* Straight after rp_fit_conclude, makes `trial` and the errors those of the columns: of the parameters that
 * draw one curve, these have a positive width, or a positive amplitude and frequency. It gives rms. */
FIT_INLINE double rp_fit_report(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                                double origin, double *errors)
{
    if (problem->model == RP_FIT_SINE) {
        rp_fit_report_tone(problem, rp_fit_noise(problem, search), origin, search->trial, errors);
    } else if (problem->model != RP_FIT_FORMULA && problem->model != RP_FIT_DECAY) {
        double *width = search->trial + problem->count - 2;
        *width = fabs(*width);
    }
    return sqrt(search->sums.squares / problem->weight);
}
