/* dc and detrend. */
#include "kernels/cuda/fit.cuh"
#include "kernels/cuda/launch.cuh"

namespace
{

/* Two passes: under a large offset, the first mean's rounding rivals the signal. */
template <class Team, class Real> __device__ void center_row(Team team, Row<Real> row, bool detrend)
{
    double sum = 0;
    each_column(team, row.length, [&](int j) { sum += row[j]; });
    const double rough = team.sum(sum) / row.length;

    Line<double> line(row.length);
    each_column(team, row.length, [&](int j) { line.add(j, row[j] - rough); });
    line.settle(team);
    if (!detrend)
        line.slope = 0;
    each_column(team, row.length, [&](int j) { row[j] = Real(line.residual(j, row[j] - rough)); });
}

/* A complex row is two real ones, interleaved. */
template <class Real> bool center(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const int length = int(step->in.length), parts = step->in.is_complex ? 2 : 1;
    const Matrix<Real> matrix(rows->data, length * parts);
    const bool detrend = step->kernel == RP_KERNEL_DETREND;
    return each_row(rows, length, error, [=] __device__(auto team, uint64_t row) {
        for (int part = 0; part < parts; part++)
            center_row(team, Row<Real>{&matrix[row][part], length, parts}, detrend);
    });
}

} // namespace

bool rp_cuda_center(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, center, ready->step, rows, error);
}
