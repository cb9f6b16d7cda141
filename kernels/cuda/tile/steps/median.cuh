/* median, and medfilt with a narrow window. medfilt.cu has the wide ones. */
#pragma once

#include "kernels/cuda/primitives/sort_key.cuh"
#include "kernels/cuda/tile/step.cuh"

/* A bound rises, a bit at a time from the top, while at most half the samples lie below it. */
REDUCTION(RP_KERNEL_MEDIAN, 8 * sizeof(Real) + 1)
{
    using Key = decltype(sort_key(Real()));
    const Row<Real> x = row.template in<Real>(step);
    const int half = x.length / 2;
    Key bound = 0;
    int below = 0;
#pragma unroll 1
    for (Key bit = ~(~Key(0) >> 1); bit; bit >>= 1) {
        const int count =
            sum_columns(row.team, x.length, [&](int j) { return int(sort_key(x[j]) < (bound | bit)); });
        if (count <= half) {
            bound |= bit;
            below = count;
        }
    }

    /* The upper one is negated, so that `larger` finds both. It also passes any NaN on to one of them. */
    Real lower = -INFINITY, upper = -INFINITY;
    each_column(row.team, x.length, [&](int j) {
        if (sort_key(x[j]) < bound)
            lower = larger(lower, x[j]);
        else
            upper = larger(upper, -x[j]);
    });
    lower = row.team.reduce(lower, Larger());
    upper = -row.team.reduce(upper, Larger());
    /* With fewer than half below it, the two middle samples are equal. */
    const bool is_between = x.length % 2 == 0 && below == half;
    row.put(is_between || isnan(lower) ? lower / 2 + upper / 2 : upper);
}

/* Calls visit(sample) for the window around a column. The row is held at its ends. */
template <class Real, class Visit>
__device__ __forceinline__ void each_in_window(Row<Real> x, int column, int half, Visit visit)
{
#pragma unroll(IS_COMPILED ? 9 : 1)
    for (int i = -half; i <= half; i++)
        visit(x[min(max(column + i, 0), x.length - 1)]);
}

/* Moves a guess, which is not NaN, from sample to sample until it is the window's median. */
template <class Real>
__device__ __forceinline__ Real walk_to_median(Row<Real> x, int column, int half, Real &guess)
{
    for (;;) {
        int below = 0, above = 0;
        Real next_down = -INFINITY, next_up = INFINITY;
        bool spoiled = false;
        each_in_window(x, column, half, [&](Real sample) {
            below += sample < guess;
            above += sample > guess;
            next_down = sample < guess ? fmax(next_down, sample) : next_down;
            next_up = sample > guess ? fmin(next_up, sample) : next_up;
            spoiled |= isnan(sample);
        });
        if (spoiled)
            return NAN;
        guess = below > half ? next_down : above > half ? next_up : guess;
        if (max(below, above) <= half + 1)
            return guess;
    }
}

/* A thread takes a run of neighbouring columns. Each median is at most one sample away from the last, so all
 * but the first take one pass over their window. An odd run spreads the threads over the banks. */
BY_COLUMN(RP_KERNEL_MEDFILT)
{
    const Row<Real> x = row.template in<Real>(step);
    const int half = step.median.size / 2, end = IN_TILE ? x.length : min(x.length, row.end);
    const int run = ((end - row.begin - 1) / row.team.size() + 1) | 1,
              first = row.begin + row.team.lane * run;
    Real guess = 0;
    each_in_window(x, first, half, [&](Real sample) { guess += sample; });
    guess = isnan(guess) ? 0 : guess / Real(step.median.size);
#pragma unroll 1
    for (int j = first; j < min(first + run, end); j++) {
        const Real median = walk_to_median(x, j, half, guess);
        row.template out<Real>()[j] = step.median.gives_residual ? x[j] - median : median;
    }
}
