/* How every device fits a row: Levenberg and Marquardt's method, within bounds. A device only sweeps over the
 * samples, to sum the normal equations at the parameters that the search asks for:
 *
 *     survey the row (samples.h), and for a built-in model guess its starts (starts.h)
 *     for each start that is worth trying (search.h):
 *         rp_fit_begin
 *         do sweep at search.trial; while (rp_fit_advance)
 *         if rp_fit_conclude (result.h), that is the row's result
 *         either way, a later start must beat this one's cost
 *
 * A row with no result is NaN, but for `converged`. These headers are C and CUDA C++, and include no system
 * header. They may be included in the body of a class template, after program.h. Their includer defines:
 *
 *     FIT_INLINE   how a function is declared
 *     FIT_UNROLL   what precedes a loop over the parameters. Unrolled, they leave no array indexed
 *     FIT_ROOM     the most parameters that there may be
 *     FIT_FMA      a * b + c, for the busiest sums: the GPU's compiler may fuse none by itself
 *     sqrt, fabs, fmin, fmax and rint
 *
 * This one has the state of a fit, and solves its normal equations. */
#pragma once

#include "kernels/chain/fits/program.h"

#define FIT_EPSILON 2.2e-16
#define FIT_HUGE 1.7e308
#define FIT_TURN 6.283185307179586
/* A parameter is undetermined if others account for all but this share of its curvature. */
#define FIT_LEAST_PIVOT 1e-12

/* NOLINTBEGIN(bugprone-macro-parentheses): `i` is declared */
#define FIT_FOR(i, end) FIT_UNROLL for (int i = 0; i < (end); i++)
#define FIT_FOR_BETWEEN(i, first, end) FIT_UNROLL for (int i = (first); i < (end); i++)
/* NOLINTEND(bugprone-macro-parentheses) */
/* A symmetric matrix is kept as its lower triangle, row by row. */
#define FIT_AT(i, j) ((i) * ((i) + 1) / 2 + (j))

/* Over the samples that count, in the terms of samples.h. */
struct rp_fit_sums {
    double cost, squares;
    double pull[FIT_ROOM];                 /* of pull * slope i: minus half the cost's gradient */
    double curvature[FIT_AT(FIT_ROOM, 0)]; /* of weight * slope i * slope j */
};

/* What stays the same while a row is fitted. A set of parameters has a bit for each. */
struct rp_fit_problem {
    int model, count, limit;
    bool is_poisson;
    unsigned linear; /* the free parameters in which the curve is linear */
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
    bool is_corrected; /* the trial is the last one, with better linear parameters */
};

/* Factors the damped curvature as L D L' into problem->factors, with D inverted on the diagonal. The
 * parameters that are `held` are left out, and get 0 there. False if it is singular. */
FIT_INLINE bool rp_fit_factor(const struct rp_fit_problem *problem, const struct rp_fit_sums *sums,
                              const double *scale, double damping, unsigned held)
{
    double *factors = problem->factors;
    bool is_regular = true;
    FIT_FOR (i, problem->count) {
        const double diagonal = sums->curvature[FIT_AT(i, i)] + damping * scale[i];
        double pivot = diagonal, unscaled[FIT_ROOM];
        FIT_FOR (j, i) {
            unscaled[j] = sums->curvature[FIT_AT(i, j)];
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
FIT_INLINE double rp_fit_solve(const struct rp_fit_problem *problem, const struct rp_fit_sums *sums,
                               const double *scale, double damping, unsigned held, double *step)
{
    const int count = problem->count;
    double *factors = problem->factors, move[FIT_ROOM], promise = 0;
    if (!rp_fit_factor(problem, sums, scale, damping, held))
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
        promise += damping * scale[i] * move[i] * move[i];
        step[i] += move[i];
    }
    return promise;
}

/* v' C^-1 v, for the curvature C that was last factored. v is 0 before `first`, and is overwritten. */
FIT_INLINE double rp_fit_inverse_along(const struct rp_fit_problem *problem, int first, double *v)
{
    double sum = 0;
    FIT_FOR_BETWEEN (i, first, problem->count) {
        FIT_FOR_BETWEEN (j, first, i)
            v[i] -= problem->factors[FIT_AT(i, j)] * v[j];
        sum += v[i] * problem->factors[FIT_AT(i, i)] * v[i];
    }
    return sum;
}
