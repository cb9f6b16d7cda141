/* Steps that make one value of a row, and peak. */
#pragma once

#include "kernels/cuda/primitives/vertex.cuh"
#include "kernels/cuda/tile/step.cuh"

template <class Buffers> __device__ void add_up(const Step &step, const Buffers &row, int divisor)
{
    using Sum = typename Buffers::Sum;
    row.with_input(step, [&](auto in) {
        const auto sum = sum_columns(row.team, in.length, [&](int j) { return convert<Sum>(in[j]); });
        row.put(convert<typename Buffers::Real>(sum / Sum(divisor)));
    });
}

REDUCTION(RP_KERNEL_SUM, 1)
{
    add_up(step, row, 1);
}

REDUCTION(RP_KERNEL_MEAN, 1)
{
    add_up(step, row, step.length);
}

REDUCTION(RP_KERNEL_DOT, 1)
{
    using Sum = typename Buffers<Real, IN_TILE>::Sum;
    const auto dot = [&](auto x) {
        row.put(convert<Real>(sum_columns(row.team, step.length, [&](int j) {
            return convert<Sum>(x(j)) * convert<Sum>(step.the_operand().at<decltype(x(j))>(row.row, j));
        })));
    };
    if (step.out_complex)
        row.with_input(step, [&](auto in) { dot([&](int j) { return as_complex(in[j]); }); });
    else
        dot([&](int j) { return row.template in<Real>(step)[j]; });
}

/* In one sweep. The first sample is at most sqrt(length) deviations from the mean, so the sums cancel no more
 * digits than double has to spare. */
template <class Team> __device__ float deviation_in_double(Team team, Row<float> x)
{
    const double origin = x[0];
    double sum = 0, squares = 0;
    each_column(team, x.length, [&](int j) {
        const double distance = x[j] - origin;
        sum += distance;
        squares = fma(distance, distance, squares);
    });
    const double mean = team.sum(sum) / x.length, variance = team.sum(squares) / x.length - square(mean);
    return float(sqrt(larger(variance, 0.0)));
}

/* As in dc, the mean is taken off twice. The squares are in double, so that they cannot overflow. */
REDUCTION(RP_KERNEL_STD, HAS_ROUGH_LONG_MEAN<Real> ? 3 : 1)
{
    using Sum = typename Buffers<Real, IN_TILE>::Sum;
    const Row<Real> x = row.template in<Real>(step);
    if constexpr (IN_TILE || HAS_ROUGH_LONG_MEAN<Real>) {
        const Sum rough = sum_columns(row.team, x.length, [&](int j) { return Sum(x[j]); }) / Sum(x.length);
        const Sum rest = rest_of_mean(row, x, rough);
        const double squares =
            sum_columns(row.team, x.length, [&](int j) { return square(double(x[j] - rough - rest)); });
        row.put(Real(sqrt(squares / x.length)));
    } else {
        row.put(deviation_in_double(row.team, x));
    }
}

/* The largest of the samples times `sign`, or NaN if there is one. */
template <class Team, class Real> __device__ Real largest(Team team, Row<Real> row, Real sign)
{
    Real most = -INFINITY;
    each_column(team, row.length, [&](int j) { most = larger(most, sign * row[j]); });
    return team.reduce(most, Larger());
}

REDUCTION(RP_KERNEL_MIN, 1)
{
    row.put(-largest(row.team, row.template in<Real>(step), Real(-1)));
}

REDUCTION(RP_KERNEL_MAX, 1)
{
    row.put(largest(row.team, row.template in<Real>(step), Real(1)));
}

REDUCTION(RP_KERNEL_PEAK, 2)
{
    const Row<Real> in = row.template in<Real>(step);
    const Real most = largest(row.team, in, Real(1));
    int first = in.length;
    const int searched = row.team.may_hold(most) ? in.length : 0;
    each_column(row.team, searched, [&](int j) { first = in[j] == most ? min(first, j) : first; });
    first = row.team.reduce(first, Earlier());
    double position = step.coordinates[first];
    Real value = most;
    if (step.refines && first > 0 && first + 1 < in.length) {
        const Vertex<Real> vertex = vertex_of(in[first - 1], most, in[first + 1]);
        position += vertex.shift * step.coordinates.step;
        value += vertex.rise;
    }
    row.put(isnan(most) ? most : Real(position), RP_PEAK_POSITION);
    row.put(value, RP_PEAK_VALUE);
}
