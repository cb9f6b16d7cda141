/* Steps that make one value of a row, and peak. */
#include "kernels/cuda/launch.cuh"

namespace
{

/* Replaces each row by the one Value that reduce(team, row) gives. */
template <class Value, class Reduce>
bool reduce_rows(const rp_step *step, rp_cuda_rows *rows, rp_error *error, Reduce reduce)
{
    rp_cuda_swap(rows);
    Value *out = static_cast<Value *>(rows->data);
    return each_row(rows, step->in.length, error, [=] __device__(auto team, uint64_t row) {
        const Value value = reduce(team, row);
        if (team.lane == 0)
            out[row] = value;
    });
}

template <class Value> bool sum(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Value> in(rows->data, step->in.length);
    const double share = step->kernel == RP_KERNEL_MEAN ? 1.0 / in.length : 1;
    return reduce_rows<Value>(step, rows, error, [=] __device__(auto team, uint64_t row) {
        const auto whole = sum_columns(team, in.length, [&](int j) { return widen(in[row][j]); });
        return narrow<RealOf<Value>>(whole * share);
    });
}

template <class Value> bool dot(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Operand<Value> x(step->in, *rows), y(step->operand, *rows);
    const int length = int(step->in.length);
    return reduce_rows<Value>(step, rows, error, [=] __device__(auto team, uint64_t row) {
        return narrow<RealOf<Value>>(
            sum_columns(team, length, [&](int j) { return widen(x(row, j)) * widen(y(row, j)); }));
    });
}

/* As in dc, the mean is taken off twice. */
template <class Real> bool deviation(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, step->in.length);
    return reduce_rows<Real>(step, rows, error, [=] __device__(auto team, uint64_t row) {
        const Row<const Real> x = in[row];
        const double rough = sum_columns(team, x.length, [&](int j) { return double(x[j]); }) / x.length;
        const double rest = sum_columns(team, x.length, [&](int j) { return x[j] - rough; }) / x.length;
        const double squares =
            sum_columns(team, x.length, [&](int j) { return square(x[j] - rough - rest); });
        return Real(sqrt(squares / x.length));
    });
}

/* The largest of the samples times `sign`, or NaN if there is one. */
template <class Team, class Real> __device__ Real largest(Team team, Row<const Real> row, Real sign)
{
    Real most = -INFINITY;
    each_column(team, row.length, [&](int j) { most = larger(most, sign * row[j]); });
    return team.reduce(most, [](Real a, Real b) { return larger(a, b); });
}

template <class Real> bool extreme(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, step->in.length);
    const Real sign = step->kernel == RP_KERNEL_MAX ? 1 : -1;
    return reduce_rows<Real>(step, rows, error, [=] __device__(auto team, uint64_t row) {
        return sign * largest(team, in[row], sign);
    });
}

template <class Real> bool peak(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, step->in.length);
    const Matrix<Real> out(rows->spare, RP_PEAK_COLUMNS);
    const Coordinates coordinates = {step->in.start, step->in.step};
    rp_cuda_swap(rows);
    return each_row(rows, in.length, error, [=] __device__(auto team, uint64_t row) {
        const Real most = largest(team, in[row], Real(1));
        int first = in.length;
        each_column(team, in.length, [&](int j) { first = in[row][j] == most ? min(first, j) : first; });
        first = team.reduce(first, [](int a, int b) { return min(a, b); });
        if (team.lane == 0) {
            out[row][RP_PEAK_POSITION] = isnan(most) ? most : Real(coordinates[first]);
            out[row][RP_PEAK_VALUE] = most;
        }
    });
}

} // namespace

bool rp_cuda_sum(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->out.is_complex, sum, ready->step, rows, error);
}

bool rp_cuda_dot(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->out.is_complex, dot, ready->step, rows, error);
}

bool rp_cuda_std(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, deviation, ready->step, rows, error);
}

bool rp_cuda_extreme(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, extreme, ready->step, rows, error);
}

bool rp_cuda_peak(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, peak, ready->step, rows, error);
}
