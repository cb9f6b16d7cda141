/* How every device fits a row: Levenberg and Marquardt's method, within bounds. A device only sweeps over the
 * samples, to sum the normal equations at the parameters that this asks for:
 *
 *     survey the row (fit_samples.h), and for a built-in model guess its starts (fit_guess.h)
 *     for each start that is worth trying:
 *         rp_fit_begin
 *         do sweep at search.trial; while (rp_fit_advance)
 *         if rp_fit_conclude, that is the row's result
 *         either way, a later start must beat this one's cost
 *
 * A row with no result is NaN, but for `converged`. This is C and CUDA C++, and includes no system header. It
 * may be included in the body of a class template, after fit_program.h. Its includer defines:
 *
 *     FIT_INLINE   how a function is declared
 *     FIT_UNROLL   what precedes a loop over the parameters. Unrolled, they leave no array indexed
 *     FIT_ROOM     the most parameters that there may be
 *     FIT_FMA      a * b + c, for the busiest sums: the GPU's compiler may fuse none by itself
 *     sqrt, fabs, fmin, fmax and rint */
#pragma once

#include "kernels/chain/fits/fit_program.h"

#define FIT_EPSILON 2.2e-16
#define FIT_HUGE 1.7e308
#define FIT_TURN 6.283185307179586
/* A parameter is undetermined if others account for all but this share of its curvature. */
#define FIT_LEAST_PIVOT 1e-12
/* A later start is given up if it has not beaten an earlier one in so many iterations. */
#define FIT_ITERATIONS_TO_WIN 12
#define FIT_LOOSE_TOLERANCE 1e-2

/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is declared */
#define FIT_FOR(i, end) FIT_UNROLL for (int i = 0; i < (end); i++)
#define FIT_FOR_BETWEEN(i, first, end) FIT_UNROLL for (int i = (first); i < (end); i++)
/* NOLINTEND(bugprone-macro-parentheses) */
/* A symmetric matrix is kept as its lower triangle, row by row. */
#define FIT_AT(i, j) ((i) * ((i) + 1) / 2 + (j))

/* Over the samples that count, in the terms of fit_samples.h. */
struct rp_fit_sums {
    double cost, squares;
    double pull[FIT_ROOM];                 /* of pull * slope i: minus half the cost's gradient */
    double curvature[FIT_AT(FIT_ROOM, 0)]; /* of weight * slope i * slope j */
};

/* What stays the same while a row is fitted. */
struct rp_fit_problem {
    int model, count, limit;
    bool is_poisson;
    double tolerance;
    const double *low, *high;
    double freedom, weight, energy; /* from the survey */
    double cost_to_beat;            /* at which an earlier start ended, converged or not; or FIT_HUGE */
    double *factors; /* room for one symmetric matrix, which would overfill a GPU thread's stack */
};

struct rp_fit_search {
    double trial[FIT_ROOM], best[FIT_ROOM];
    struct rp_fit_sums sums; /* at the best */
    double scale[FIT_ROOM];  /* of each parameter's damping */
    double damping, growth;  /* the latter is above 2 if the last trial was refused */
    double promise;          /* the fall in cost that the normal equations predict for the trial */
    int iterations;
    bool has_settled;
};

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
    search->has_settled = false;
}

/* Factors the damped curvature as L D L', with D inverted on the diagonal. `held` has a bit for each
 * parameter to leave out, which gets 0 there. False if it is singular. */
FIT_INLINE bool rp_fit_factor(int count, const struct rp_fit_search *search, double damping, unsigned held,
                              double *factors)
{
    bool is_regular = true;
    FIT_FOR (i, count) {
        const double diagonal = search->sums.curvature[FIT_AT(i, i)] + damping * search->scale[i];
        double pivot = diagonal, unscaled[FIT_ROOM];
        FIT_FOR (j, i) {
            unscaled[j] = search->sums.curvature[FIT_AT(i, j)];
            FIT_FOR (k, j)
                unscaled[j] = FIT_FMA(-unscaled[k], factors[FIT_AT(j, k)], unscaled[j]);
            factors[FIT_AT(i, j)] = unscaled[j] * factors[FIT_AT(j, j)];
            pivot = FIT_FMA(-unscaled[j], factors[FIT_AT(i, j)], pivot);
        }
        const bool is_held = held >> i & 1;
        is_regular &= is_held || pivot > (damping > 0 ? 8 * FIT_EPSILON : FIT_LEAST_PIVOT) * diagonal;
        factors[FIT_AT(i, i)] = is_held ? 0 : 1 / pivot;
    }
    return is_regular;
}

FIT_INLINE double rp_fit_curvature_times(int count, const struct rp_fit_sums *sums, int i, const double *step)
{
    double sum = 0;
    FIT_FOR (j, count)
        sum += sums->curvature[j < i ? FIT_AT(i, j) : FIT_AT(j, i)] * step[j];
    return sum;
}

/* Adds to `step` the best move of the parameters that are not held. It gives the fall in cost that the whole
 * step promises, or -1 if there is no best. */
FIT_INLINE double rp_fit_solve(const struct rp_fit_problem *problem, const struct rp_fit_search *search,
                               double damping, unsigned held, double *step)
{
    const int count = problem->count;
    const struct rp_fit_sums *sums = &search->sums;
    double *factors = problem->factors, move[FIT_ROOM], promise = 0;
    if (!rp_fit_factor(count, search, damping, held, factors))
        return -1;
    FIT_FOR (i, count) {
        move[i] = sums->pull[i];
        if (held) {
            move[i] -= rp_fit_curvature_times(count, sums, i, step);
            promise += step[i] * (sums->pull[i] + move[i]);
        }
        FIT_FOR (j, i)
            move[i] = FIT_FMA(-factors[FIT_AT(i, j)], move[j], move[i]);
        promise += move[i] * factors[FIT_AT(i, i)] * move[i];
    }
    FIT_FOR (back, count) {
        const int i = count - 1 - back;
        move[i] *= factors[FIT_AT(i, i)];
        FIT_FOR_BETWEEN (j, i + 1, count)
            move[i] = FIT_FMA(-factors[FIT_AT(j, i)], move[j], move[i]);
        promise += damping * search->scale[i] * move[i] * move[i];
        step[i] += move[i];
    }
    return promise;
}

FIT_INLINE unsigned rp_fit_fixed(const struct rp_fit_problem *problem)
{
    unsigned fixed = 0;
    FIT_FOR (i, problem->count)
        fixed |= (unsigned)(problem->low[i] == problem->high[i]) << i;
    return fixed;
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
        search->promise = rp_fit_solve(problem, search, damping, held | stopped, step);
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
    /* A search that has only crept towards a strict tolerance may end within a loose one. */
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

/* Takes the sums at the trial. True if there is another trial. The damping follows Nielsen's rule. */
FIT_INLINE bool rp_fit_advance(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                               const struct rp_fit_sums *sums)
{
    double all = fabs(sums->cost);
    FIT_FOR (i, problem->count)
        all += sums->curvature[FIT_AT(i, i)];
    const bool is_first = !search->iterations;
    if (all < FIT_HUGE && (is_first || sums->cost < search->sums.cost)) {
        if (!is_first) {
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

/* Of the parameters that draw one curve, those that are reported. */
FIT_INLINE void rp_fit_tidy(const struct rp_fit_problem *problem, double *values)
{
    const int model = problem->model;
    bool is_inverted = false, is_reversed = false;
    FIT_FOR (i, problem->count) {
        if (model == RP_FIT_SINE && i == 2) {
            const double turns = (is_reversed ? -values[i] : values[i]) / FIT_TURN + (is_inverted ? 0.5 : 0);
            values[i] = FIT_TURN * (turns - rint(turns));
        } else if (model == RP_FIT_SINE
                       ? i < 2
                       : model != RP_FIT_FORMULA && model != RP_FIT_DECAY && i == problem->count - 2) {
            is_inverted |= i == 0 && values[i] < 0;
            is_reversed |= i == 1 && values[i] < 0;
            values[i] = fabs(values[i]);
        }
    }
}

/* Whether the search has converged, to the best fit so far, on parameters that the samples determine. If so,
 * `trial` holds them, and this gives their standard errors. The fitted curve is that of `trial`, and rms is
 * rp_fit_rms. */
FIT_INLINE bool rp_fit_conclude(const struct rp_fit_problem *problem, struct rp_fit_search *search,
                                double *errors)
{
    double *factors = problem->factors;
    const unsigned fixed = rp_fit_fixed(problem);
    if (!search->has_settled || search->sums.cost >= problem->cost_to_beat ||
        !rp_fit_factor(problem->count, search, 0, fixed, factors))
        return false;
    const double variance = problem->is_poisson ? 1 : search->sums.cost / problem->freedom;
    bool is_determined = true;
    FIT_FOR (i, problem->count) {
        double column[FIT_ROOM], inverse = factors[FIT_AT(i, i)]; /* of L's inverse; of the curvature's */
        column[i] = 1;
        FIT_FOR_BETWEEN (j, i + 1, problem->count) {
            column[j] = 0;
            FIT_FOR_BETWEEN (k, i, j)
                column[j] -= factors[FIT_AT(j, k)] * column[k];
            inverse += column[j] * factors[FIT_AT(j, j)] * column[j];
        }
        errors[i] = sqrt(variance * inverse);
        /* As a peak's place does, once its height has gone to 0. */
        const double curvature = search->sums.curvature[FIT_AT(i, i)];
        const bool has_faded = curvature < 1e-20 * search->scale[i] &&
                               search->best[i] * curvature * search->best[i] < 1e-24 * problem->energy;
        is_determined &= !has_faded && inverse * curvature * FIT_LEAST_PIVOT < 1;
    }
    rp_fit_tidy(problem, search->trial);
    return is_determined;
}

FIT_INLINE double rp_fit_rms(const struct rp_fit_problem *problem, const struct rp_fit_search *search)
{
    return sqrt(search->sums.squares / problem->weight);
}
