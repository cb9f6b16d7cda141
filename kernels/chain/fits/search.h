/* The search from one start: which parameters to try next, and when to stop. See method.h. */
#pragma once

#include "kernels/chain/fits/method.h"

/* A later start is given up if it has not beaten an earlier one in so many iterations. */
#define FIT_ITERATIONS_TO_WIN 12
/* A search that takes more is creeping along a valley. */
#define FIT_USUAL_ITERATIONS 20
/* In standard errors. A search that has only crept towards a stricter one may end within it, at its limit. */
#define FIT_LOOSE_TOLERANCE 1e-2

FIT_INLINE double rp_fit_clip(const struct rp_fit_problem *problem, int i, double value)
{
    return value < problem->low[i] ? problem->low[i] : value > problem->high[i] ? problem->high[i] : value;
}

/* The start is in `trial`. */
FIT_INLINE void rp_fit_begin(const struct rp_fit_problem *problem, struct rp_fit_search *search)
{
    FIT_FOR (i, problem->count) {
        search->trial[i] = rp_fit_clip(problem, i, search->trial[i]);
        search->scale[i] = 0;
    }
    search->damping = problem->model == RP_FIT_FORMULA ? 1 : 1e-3; /* a guess is near */
    search->growth = 2;
    search->promise = 0;
    search->sums.cost = FIT_HUGE;
    search->iterations = 0;
    search->has_settled = search->is_corrected = false;
}

/* The parameters that cannot move: those with no effect yet, and those that are pulled against a bound. */
FIT_INLINE unsigned rp_fit_held(const struct rp_fit_problem *problem, const struct rp_fit_search *search,
                                double negligible)
{
    unsigned held = 0;
    FIT_FOR (i, problem->count) {
        const double pull = search->sums.pull[i], curvature = search->sums.curvature[FIT_AT(i, i)];
        const double room = (pull > 0 ? problem->high[i] : problem->low[i]) - search->best[i];
        held |= (unsigned)(curvature == 0 || room * curvature * room <= negligible) << i;
    }
    return held;
}

/* Sets the trial a step from the best, within the bounds. Gives the parameters that a bound has stopped. */
FIT_INLINE unsigned rp_fit_take_step(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                                     const double *step)
{
    unsigned stopped = 0;
    FIT_FOR (i, problem->count) {
        const double wanted = search->best[i] + step[i];
        search->trial[i] = rp_fit_clip(problem, i, wanted);
        stopped |= (unsigned)(search->trial[i] != wanted) << i;
    }
    return stopped;
}

/* The damped step, in which parameters that meet a bound stay there while the others make up for it. It
 * gives the promise that the step had before it met any. */
FIT_INLINE double rp_fit_try(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                             double damping, unsigned held)
{
    double step[FIT_ROOM], unbounded = -1;
    FIT_FOR (i, problem->count)
        step[i] = 0;
    for (unsigned stopped = 0;;) {
        search->promise = rp_fit_solve(problem, &search->sums, search->scale, damping, held | stopped, step);
        unbounded = stopped ? unbounded : search->promise;
        const unsigned more = rp_fit_take_step(problem, search, step) & ~stopped;
        if (!more)
            return unbounded;
        stopped |= more;
        FIT_FOR (i, problem->count)
            step[i] = stopped >> i & 1 ? search->trial[i] - search->best[i] : 0;
    }
}

/* Sets the next trial, or ends the search and gives false.
 *
 * The undamped step promises the squared distance to the optimum, in standard errors, times the variance. So
 * the search has settled once that is within the tolerance, or within rounding. It then takes that step. */
FIT_INLINE bool rp_fit_propose(const struct rp_fit_problem *problem, struct rp_fit_search *search)
{
    const double cost = fmax(search->sums.cost, 0.0), ulps = 4 * FIT_EPSILON;
    const double variance = fmin(cost / problem->freedom, problem->is_poisson ? 1.0 : FIT_HUGE);
    double size = problem->energy; /* and what the parameters' own rounding does to the curve */
    FIT_FOR (i, problem->count)
        size += search->best[i] * search->sums.curvature[FIT_AT(i, i)] * search->best[i];
    const double tolerance = search->iterations < problem->limit ? problem->tolerance : FIT_LOOSE_TOLERANCE;
    const double near = tolerance * tolerance * variance + ulps * ulps * size;
    /* The least fall in cost that a sweep is sure to show. */
    const double visible =
        ulps * (sqrt(cost) * sqrt(size) + 4 * cost + (problem->is_poisson ? problem->energy : 0));
    const unsigned held = rp_fit_held(problem, search, ulps * ulps * size);
    const bool was_refused = search->growth > 2;

    for (int tries = 0; tries < 40; tries++) {
        double promise = rp_fit_try(problem, search, search->damping, held);
        const bool is_invisible = promise >= 0 && promise <= visible;
        if (is_invisible || (promise >= 0 && promise <= near)) {
            /* Where no step helps, as at a kink, a thirtieth of a standard error is near enough. */
            const bool is_stuck = is_invisible && was_refused;
            const double distance = rp_fit_try(problem, search, 0, held);
            search->has_settled =
                distance >= 0 && distance <= (is_stuck ? fmax(near + visible, 1e-3 * variance) : near);
            if (search->has_settled || is_stuck)
                return false;
            if (is_invisible && distance >= 0 && distance <= visible)
                return true;
            if (is_invisible) {
                search->damping /= 100;
                continue;
            }
            promise = rp_fit_try(problem, search, search->damping, held);
        }
        if (promise > 0 && search->promise > 0)
            return true;
        search->damping *= 10;
    }
    return false;
}

/* A parameter is damped by its largest recent curvature, after Moré. One that has little effect at a
 * formula's start would leap to where it has none, so at first a step of its own size also costs it as much
 * as the whole misfit. */
FIT_INLINE double rp_fit_next_scale(const struct rp_fit_problem *problem, const struct rp_fit_search *search,
                                    const struct rp_fit_sums *sums, int i)
{
    const double curvature = sums->curvature[FIT_AT(i, i)], square = search->trial[i] * search->trial[i];
    if (!search->iterations && problem->model == RP_FIT_FORMULA && square > 0)
        return fmax(curvature, fmin(sums->cost / square, 1e6 * curvature));
    return fmax(curvature, 0.8 * search->scale[i]);
}

/* A straight step leaves a curved valley, and so has the right shape at the wrong height. The sums at the
 * trial give the best linear parameters for that shape, as in variable projection. The trial gets those, and
 * this gives true, if that is worth a sweep and is only a correction: a move that is shorter than the step.
 */
FIT_INLINE bool rp_fit_correct(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                               const struct rp_fit_sums *sums)
{
    double move[FIT_ROOM], spare_length = 0;
    FIT_FOR (i, problem->count)
        move[i] = 0;
    const double gain = rp_fit_solve(problem, sums, search->scale, 0, ~problem->linear, move);
    FIT_FOR (i, problem->count) {
        const double step = search->trial[i] - search->best[i];
        spare_length += search->scale[i] * (step * step - move[i] * move[i]);
    }
    if (!(spare_length > 0 && gain > search->promise / 4 && sums->cost - gain < search->sums.cost))
        return false;
    FIT_FOR (i, problem->count)
        search->trial[i] = rp_fit_clip(problem, i, search->trial[i] + move[i]);
    return true;
}

/* The trial becomes the best. */
FIT_INLINE void rp_fit_accept(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                              const struct rp_fit_sums *sums)
{
    if (search->iterations) {
        const double merit = 2 * (search->sums.cost - sums->cost) / search->promise - 1;
        search->damping = fmax(search->damping * fmax(1 - merit * merit * merit, 0.1), 1e-100);
    }
    search->growth = 2;
    search->sums.cost = sums->cost;
    search->sums.squares = sums->squares;
    FIT_FOR (i, problem->count) {
        search->best[i] = search->trial[i];
        search->scale[i] = rp_fit_next_scale(problem, search, sums, i);
        search->sums.pull[i] = sums->pull[i];
        FIT_FOR (j, i + 1)
            search->sums.curvature[FIT_AT(i, j)] = sums->curvature[FIT_AT(i, j)];
    }
}

/* Takes the sums at the trial. True if there is another trial. The damping follows Nielsen's rule. */
FIT_INLINE bool rp_fit_advance(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                               const struct rp_fit_sums *sums)
{
    double all = fabs(sums->cost);
    FIT_FOR (i, problem->count)
        all += sums->curvature[FIT_AT(i, i)];
    const bool is_first = !search->iterations, is_finite = all < FIT_HUGE;
    const bool is_creeping = problem->model == RP_FIT_FORMULA && search->iterations >= FIT_USUAL_ITERATIONS &&
                             search->iterations < problem->limit;
    search->is_corrected =
        is_creeping && is_finite && !search->is_corrected && rp_fit_correct(problem, search, sums);
    if (search->is_corrected) {
        search->iterations++;
        return true;
    }
    if (is_finite && (is_first || sums->cost < search->sums.cost)) {
        rp_fit_accept(problem, search, sums);
    } else if (is_first) {
        return false;
    } else {
        search->damping *= search->growth;
        search->growth *= 2;
    }
    const bool has_lost =
        search->iterations >= FIT_ITERATIONS_TO_WIN && search->sums.cost >= problem->cost_to_beat;
    return !has_lost && rp_fit_propose(problem, search) && search->iterations++ < problem->limit;
}
