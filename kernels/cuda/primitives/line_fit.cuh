/* linfit and phasefit on one row, for both kernels. Sums run in the type Sum: float on the fused kernel's
 * short rows, and double elsewhere. Every thread of the team gets the columns. */
#pragma once

extern "C" {
#include "kernels/chain/plan.h"
}

#include "kernels/cuda/primitives/team.cuh"

template <class Real> struct Columns {
    Real at[RP_PHASEFIT_COLUMNS];
};

/* Unwraps turns(row[j], j) along the row, and calls visit(j, row[j], unwrapped). `span` is at least the row's
 * length, and the same for every team of a warp. The count of whole turns is exact, so it never drifts. */
template <class Sum, class Team, class Value, class Turns, class Visit>
__device__ void unwrap_turns(Team team, Row<Value> row, int span, Turns turns, Visit visit)
{
    /* Reading several columns before visiting any lets their arctangents overlap. */
    constexpr int BATCH = sizeof(Sum) == sizeof(float) ? 8 : 2;
    Sum last = 0, whole = 0;
    for (int start = 0; start < span; start += BATCH * team.size()) {
        Value values[BATCH];
        Sum levels[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int j = start + i * team.size() + team.lane;
            values[i] = j < row.length ? row[j] : Value{};
            const Sum wrapped = turns(values[i], j);
            levels[i] = wrapped - team.running_sum(rint(wrapped - team.previous(wrapped, last)), whole);
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            const int j = start + i * team.size() + team.lane;
            if (j < row.length)
                visit(j, values[i], levels[i]);
        }
    }
}

/* The least-squares line through evenly spaced values: add() each, settle(), then take residual()s. */
template <class Sum> struct Line {
    Sum mean = 0, slope = 0;
    Sum middle;

    __device__ explicit Line(int length) : middle(Sum(length - 1) / 2)
    {
    }

    /* The variance of the columns' numbers. */
    __device__ Sum spread() const
    {
        return middle * (middle + 1) / 3;
    }

    /* A column's x. An inner loop steps it along, which saves converting each column's number. */
    __device__ Sum centered(int j) const
    {
        return Sum(j) - middle;
    }

    __device__ void add_at(Sum x, Sum y)
    {
        mean += y;
        slope = fma(x, y, slope);
    }

    __device__ void add(int j, Sum y)
    {
        add_at(centered(j), y);
    }

    template <class Team> __device__ void settle(Team team)
    {
        const Sum length = 2 * middle + 1;
        mean = team.sum(mean) / length;
        slope = team.sum(slope) / (middle > 0 ? length * spread() : 1);
    }

    __device__ Sum residual_at(Sum x, Sum y) const
    {
        return fma(-slope, x, y - mean);
    }

    __device__ Sum residual(int j, Sum y) const
    {
        return residual_at(centered(j), y);
    }
};

/* `line` has had every y(j) added. `unit` is what 1 of y is worth. */
template <class Real, class Team, class Sum, class Y>
__device__ Columns<Real> finish_linfit(Team team, Line<Sum> line, int length, Y y, double unit,
                                       const rp_linfit &fit)
{
    line.settle(team);
    Sum squares = 0, x = line.centered(team.lane);
    each_column(team, length, [&](int j) {
        squares += square(line.residual_at(x, y(j)));
        x += team.size();
    });
    double variance = team.sum(squares) / Sum(length);

    /* In double, since the coordinates may be of any size. */
    const double x_mean = fit.x_start + fit.x_step * line.middle;
    double slope = line.slope / fit.x_step, intercept = line.mean - slope * x_mean;
    if (!fit.intercept) {
        /* What the line through the origin misses of the free line adds to the residual. */
        const double x_spread = fit.x_step * fit.x_step * line.spread();
        const double tilt = intercept * x_mean / (x_mean * x_mean + x_spread);
        variance += intercept * intercept * x_spread / (x_mean * x_mean + x_spread);
        slope += tilt;
        intercept = 0 * slope;
    }

    Columns<Real> columns = {};
    columns.at[RP_LINFIT_SLOPE] = Real(unit * slope);
    columns.at[RP_LINFIT_INTERCEPT] = Real(unit * intercept);
    columns.at[RP_LINFIT_RMS] = Real(unit * sqrt(Sum(variance)));
    return columns;
}

struct Phasefit {
    rp_weights weights;
    int around;
    double lowest;      /* the least delay, in periods */
    double start, step; /* of the bins */
    double period;

    Phasefit() = default;

    explicit Phasefit(const rp_step &fit)
        : weights(fit.phasefit.weights), around(int(fit.phasefit.around)),
          lowest(fit.phasefit.centered ? -0.5 : 0), start(fit.in.start), step(fit.in.step),
          period(1 / fit.in.step)
    {
    }

    /* `slope` is in turns a bin. */
    template <class Real> __device__ Real delay(double slope) const
    {
        const Real delay = Real((-slope - floor(-slope - lowest)) * period);
        const Real open_end = Real((lowest + 1) * period);
        return (period > 0 ? delay >= open_end : delay <= open_end) ? Real(lowest * period) : delay;
    }
};

template <class Real> struct Strongest {
    Real magnitude;
    int column; /* the first that has it */
};

template <class Team, class Real> __device__ Strongest<Real> strongest_bin(Team team, Row<Complex<Real>> bins)
{
    Strongest<Real> own = {0, 0};
    each_column(team, bins.length, [&](int j) {
        const Real magnitude = magnitude_of(bins[j]);
        own.column = magnitude > own.magnitude ? j : own.column;
        own.magnitude = larger(own.magnitude, magnitude);
    });
    const Real most = team.reduce(own.magnitude, Larger());
    const int column = own.magnitude == most ? own.column : bins.length - 1;
    return {most, team.reduce(column, Earlier())};
}

/* The phase of the sum of each bin times the conjugate of the one before, in turns. */
template <class Sum, class Team, class Real>
__device__ Sum mean_phase_step(Team team, Row<Complex<Real>> bins, Real scale)
{
    Complex<Sum> sum = {0, 0};
    each_column(team, bins.length - 1, [&](int j) {
        const Complex<Real> product = (bins[j + 1] * scale) * conjugate(bins[j] * scale);
        sum = sum + Complex<Sum>{product.re, product.im};
    });
    return turns_of(Complex<Sum>{team.sum(sum.re), team.sum(sum.im)});
}

/* The weighted least-squares line, with x counted from column `origin`. */
template <class Sum> struct WeightedLine {
    Sum x_mean, y_mean, slope, x_spread, variance;
};

/* Each point holds its y in `re` and its weight in `im`. Three passes, because the weights may differ by many
 * orders of magnitude, and sums of raw squares would then cancel. */
template <class Sum, class Team, class Real>
__device__ WeightedLine<Sum> fit_weighted(Team team, Row<Complex<Real>> points, int origin)
{
    Sum weight = 0, x_sum = 0, y_sum = 0;
    each_column(team, points.length, [&](int j) {
        const Complex<Real> point = points[j];
        weight += point.im;
        x_sum += point.im * Sum(j - origin);
        y_sum += point.im * Sum(point.re);
    });
    const Sum share = 1 / team.sum(weight);
    const Sum x_mean = team.sum(x_sum) * share, y_mean = team.sum(y_sum) * share;

    Sum xx = 0, xy = 0;
    each_column(team, points.length, [&](int j) {
        const Complex<Real> point = points[j];
        const Sum x = Sum(j - origin) - x_mean;
        xx += point.im * x * x;
        xy += point.im * x * (point.re - y_mean);
    });
    xx = team.sum(xx);
    const Sum slope = team.sum(xy) / xx;

    Sum squares = 0;
    each_column(team, points.length, [&](int j) {
        const Complex<Real> point = points[j];
        const Sum residual = point.re - y_mean - slope * (Sum(j - origin) - x_mean);
        squares += point.im * residual * residual;
    });
    return {x_mean, y_mean, slope, xx * share, team.sum(squares) * share};
}

/* Overwrites the bins. */
template <class Sum, class Team, class Real>
__device__ Columns<Real> phasefit(Team team, Row<Complex<Real>> bins, const Phasefit &fit)
{
    const Strongest<Real> strongest = strongest_bin(team, bins);
    const Real scale = 1 / strongest.magnitude; /* keeps products of bins in range */

    const int anchor = fit.around ? strongest.column : bins.length / 2;
    const int reach = fit.around ? fit.around : bins.length;
    const int first = max(anchor - reach, 0), last = min(anchor + reach, bins.length - 1);
    const Row<Complex<Real>> used = {&bins[first], last - first + 1, bins.stride};

    const Sum mean_step = mean_phase_step<Sum>(team, used, scale);
    team.sync();

    int live = 0;
    unwrap_turns<Sum>(
        team, used, min(2 * reach + 1, bins.length),
        [&](Complex<Real> z, int j) {
            return is_zero(z) ? Sum(0) : turns_of(z) - fraction_of_product(mean_step, Sum(first + j));
        },
        [&](int j, Complex<Real> z, Sum level) {
            const Real power = fit.weights == RP_WEIGHTS_NONE ? 1 : power_of(z * scale);
            used[j] = {Real(level), fit.weights == RP_WEIGHTS_MAGNITUDE ? sqrt(power) : power};
            live += !is_zero(z);
        });

    const int origin = fit.weights == RP_WEIGHTS_NONE ? anchor : strongest.column;
    const WeightedLine<Sum> line = fit_weighted<Sum>(team, used, origin - first);
    const Sum phase = line.y_mean + line.slope * (Sum(anchor - origin) - line.x_mean) +
                      fraction_of_product(mean_step, Sum(anchor));
    const Sum freedom = used.length > 2 ? Sum(used.length - 2) : Sum(NAN);
    const Real dead = team.sum(live) >= 2 && isfinite(strongest.magnitude) ? 0 : NAN;

    Columns<Real> columns;
    columns.at[RP_PHASEFIT_DELAY] = fit.delay<Real>(double(line.slope) + mean_step) + dead;
    columns.at[RP_PHASEFIT_ERROR] = Real(sqrt(line.variance / (line.x_spread * freedom)) * fit.period) + dead;
    columns.at[RP_PHASEFIT_PHASE] = Real(Sum(TAU) * (phase - ceil(phase - Sum(0.5)))) + dead;
    columns.at[RP_PHASEFIT_FREQ] = Real(fit.start + fit.step * anchor) + dead;
    columns.at[RP_PHASEFIT_AMPLITUDE] = strongest.magnitude;
    columns.at[RP_PHASEFIT_RMS] = Real(Sum(TAU) * sqrt(line.variance)) + dead;
    return columns;
}
