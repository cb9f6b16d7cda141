/* linfit and phasefit as steps of the general path. */
#include "kernels/cuda/fit.cuh"
#include "kernels/cuda/launch.cuh"

namespace
{

template <class Team, class Real>
__device__ void write_columns(Team team, Columns<Real> columns, Row<Real> out)
{
#pragma unroll
    for (int j = 0; j < RP_PHASEFIT_COLUMNS; j++)
        if (team.lane == 0 && j < out.length)
            out[j] = columns.at[j];
}

template <class Team, class Real>
__device__ Columns<Real> linfit_row(Team team, Row<const Real> row, const rp_linfit &fit)
{
    Line<double> line(row.length);
    each_column(team, row.length, [&](int j) { line.add(j, row[j]); });
    return finish_linfit<Real>(
        team, line, row.length, [&](int j) { return row[j]; }, 1, fit);
}

template <class Real> bool linfit_rows(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, step->in.length);
    const Matrix<Real> out(rows->spare, RP_LINFIT_COLUMNS);
    const rp_linfit fit = step->linfit;
    rp_cuda_swap(rows);
    return each_row(rows, in.length, error, [=] __device__(auto team, uint64_t row) {
        write_columns(team, linfit_row(team, in[row], fit), out[row]);
    });
}

/* The line through any points, with any weights. The means are taken off first, since sums of raw squares
 * would cancel. */
template <class Team, class Real, class X, class Weight>
__device__ Columns<Real> fit_points(Team team, Row<const Real> y, X x, Weight weight, bool intercept)
{
    const double whole = sum_columns(team, y.length, weight);
    const auto mean = [&](auto term) {
        return sum_columns(team, y.length, [&](int j) { return weight(j) * term(j); }) / whole;
    };
    const double x_mean = intercept ? mean(x) : 0, y_mean = intercept ? mean([&](int j) { return y[j]; }) : 0;
    const double spread = mean([&](int j) { return square(x(j) - x_mean); });
    const double slope = mean([&](int j) { return (x(j) - x_mean) * (y[j] - y_mean); }) / spread;
    const double variance = mean([&](int j) { return square(y[j] - y_mean - slope * (x(j) - x_mean)); });

    Columns<Real> columns = {};
    columns.at[RP_LINFIT_SLOPE] = Real(slope);
    columns.at[RP_LINFIT_INTERCEPT] = Real(y_mean - slope * x_mean);
    columns.at[RP_LINFIT_RMS] = Real(sqrt(variance));
    return columns;
}

template <class Real, class X = Real>
bool linfit_operands(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, step->in.length);
    const Matrix<Real> out(rows->spare, RP_LINFIT_COLUMNS);
    const Operand<X> xs(step->operand, *rows);
    const Operand<Real> weights(step->weights, *rows);
    const Coordinates coordinates = {step->linfit.x_start, step->linfit.x_step};
    const bool has_x = step->operand.source, has_weights = step->weights.source;
    const bool intercept = step->linfit.intercept;
    rp_cuda_swap(rows);
    return each_row(rows, in.length, error, [=] __device__(auto team, uint64_t row) {
        const auto x = [&](int j) { return has_x ? double(xs(row, j)) : coordinates[j]; };
        const auto weight = [&](int j) { return has_weights ? double(weights(row, j)) : 1.0; };
        write_columns(team, fit_points(team, in[row], x, weight, intercept), out[row]);
    });
}

template <class Real> bool phasefit_rows(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<Complex<Real>> in(rows->data, step->in.length);
    const Matrix<Real> out(rows->spare, RP_PHASEFIT_COLUMNS);
    const Phasefit fit(*step);
    rp_cuda_swap(rows);
    return each_row(rows, in.length, error, [=] __device__(auto team, uint64_t row) {
        write_columns(team, phasefit<double>(team, in[row], fit), out[row]);
    });
}

} // namespace

bool rp_cuda_linfit(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    if (ready->step->operand.in_double)
        return linfit_operands<float, double>(ready->step, rows, error);
    if (ready->step->operand.source || ready->step->weights.source)
        return BY_PRECISION(rows, linfit_operands, ready->step, rows, error);
    return BY_PRECISION(rows, linfit_rows, ready->step, rows, error);
}

bool rp_cuda_phasefit(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, phasefit_rows, ready->step, rows, error);
}
