/* linfit and phasefit. Their sums are in double. */
#pragma once

#include "kernels/cuda/tile/step.cuh"

template <class Buffers, class Real>
__device__ void put_columns(const Step &step, const Buffers &row, Columns<Real> columns)
{
#pragma unroll
    for (int j = 0; j < RP_PHASEFIT_COLUMNS; j++)
        if (j < step.out_length)
            row.put(columns.at[j], j);
}

/* The line through any points, with any weights. The means are taken off first, since sums of raw squares
 * would cancel. */
template <class Team, class Real>
__device__ Columns<Real> fit_points(Team team, Row<Real> y, const Step &step, uint64_t row)
{
    const Operand xs = step.the_operand(), weights = {step.weights, step.linfit.weights, {}};
    const Coordinates coordinates = {step.linfit.line.x_start, step.linfit.line.x_step};
    /* Calls add(x, y, weight) for this thread's points. */
    const auto each_point = [&](auto add) {
        each_column_rolled(team, y.length, [&](int j) INLINED {
            const double x = !xs.is_array   ? coordinates[j]
                             : xs.in_double ? xs.at<double>(row, j)
                                            : xs.at<Real>(row, j);
            add(x, y[j], weights.is_array ? weights.at<Real>(row, j) : 1);
        });
    };

    double whole = 0, x_sum = 0, y_sum = 0;
    each_point([&](double x, double y, double weight) {
        whole += weight;
        x_sum += weight * x;
        y_sum += weight * y;
    });
    whole = team.sum(whole);
    const double x_mean = step.linfit.line.intercept ? team.sum(x_sum) / whole : 0;
    const double y_mean = step.linfit.line.intercept ? team.sum(y_sum) / whole : 0;

    double xx = 0, xy = 0, squares = 0;
    each_point([&](double x, double y, double weight) {
        xx += weight * square(x - x_mean);
        xy += weight * ((x - x_mean) * (y - y_mean));
    });
    const double slope = team.sum(xy) / team.sum(xx);
    each_point([&](double x, double y, double weight) {
        squares += weight * square(y - y_mean - slope * (x - x_mean));
    });

    Columns<Real> columns = {};
    columns.at[RP_LINFIT_SLOPE] = Real(slope);
    columns.at[RP_LINFIT_INTERCEPT] = Real(y_mean - slope * x_mean);
    columns.at[RP_LINFIT_RMS] = Real(sqrt(team.sum(squares) / whole));
    return columns;
}

REDUCTION(RP_KERNEL_LINFIT, step.operand.is_array || step.weights.is_array ? 3 : 2)
{
    const Row<Real> y = row.template in<Real>(step);
    if (step.operand.is_array || step.weights.is_array)
        return put_columns(step, row, fit_points(row.team, y, step, row.row));
    Line<double> line(y.length);
    each_column(row.team, y.length, [&](int j) { line.add(j, y[j]); });
    put_columns(step, row,
                finish_linfit<Real>(
                    row.team, line, y.length, [&](int j) { return y[j]; }, 1, step.linfit.line));
}

BY_ROW(RP_KERNEL_PHASEFIT)
{
    put_columns(step, row, phasefit<double>(row.team, row.template in<Complex<Real>>(step), step.phasefit));
}
