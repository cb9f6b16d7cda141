#include "kernels/cuda/launch.cuh"

namespace
{

/* The whole turns in a step between samples. As in NumPy, a step of pi has none, and one that is not finite
 * spoils the rest of the row. */
template <class Real> __device__ double turns_in(double step)
{
    return fabs(step) <= Real(PI) ? 0 : rint(step * (1 / TAU)) + 0 * step;
}

/* Counts whole turns, which is exact, where adding up corrections would drift. */
template <class Team, class Real> __device__ void unwrap_row(Team team, Row<Real> row)
{
    Real last = 0;
    double carry = 0;
    for (int start = 0; start < row.length; start += Team::SIZE) {
        const int j = start + team.lane;
        const Real phase = j < row.length ? row[j] : 0;
        const Real before = team.previous(phase, last);
        const double turns = team.running_sum(j ? turns_in<Real>(double(phase) - before) : 0, carry);
        if (j < row.length)
            row[j] = Real(phase - TAU * turns);
    }
}

template <class Real> bool unwrap(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<Real> matrix(rows->data, step->in.length);
    return each_row(rows, matrix.length, error,
                    [=] __device__(auto team, uint64_t row) { unwrap_row(team, matrix[row]); });
}

} // namespace

bool rp_cuda_unwrap(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, unwrap, ready->step, rows, error);
}
