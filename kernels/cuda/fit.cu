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
    return BY_PRECISION(rows, linfit_rows, ready->step, rows, error);
}

bool rp_cuda_phasefit(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, phasefit_rows, ready->step, rows, error);
}
