/* stencil and total. To both, a complex row is a real one of twice the length. */
#include "kernels/cuda/launch.cuh"

namespace
{

/* Enough sums at once to keep a GPU's memory busy. */
constexpr uint64_t PARTIAL_SUMS = 1 << 15;

/* It writes to the spare buffer, so no thread reads a row that another has replaced. */
template <class Real> bool stencil(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, rp_cuda_reals(&step->in));
    const rp_stencil stencil = step->stencil;
    const int64_t last = int64_t(rows->count) - 1;
    return fill_rows<Real>(rows, in.length, error, [=] __device__(uint64_t row, int j) {
        double sum = 0;
        for (unsigned t = 0; t < stencil.count; t++) {
            const int64_t wanted = int64_t(row + t) - stencil.origin;
            const int64_t nearest = min(max(wanted, int64_t(0)), last);
            if (wanted == nearest || stencil.nearest)
                sum += stencil.taps[t] * in[nearest][j];
        }
        return Real(sum);
    });
}

/* The rows are dealt into groups. A thread adds up a group's column, and then a team adds up the groups'. The
 * order depends on the chunk's shape alone. */
template <class Real> bool total(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Real> in(rows->data, rp_cuda_reals(&step->in));
    const uint64_t first = rows->halo.before, end = rows->count - rows->halo.after;
    const int groups = int(rp_min(end - first, rp_divide_up(PARTIAL_SUMS, in.length)));
    const Matrix<double> partial(rows->spare, in.length);
    double *out = static_cast<double *>(rows->data);
    rows->count = 1;
    rows->halo = {};

    return fill(partial, groups, rows->stream, error,
                [=] __device__(uint64_t group, int j) {
                    double sum = 0;
#pragma unroll 4
                    for (uint64_t row = first + group; row < end; row += groups)
                        sum += in[row][j];
                    return sum;
                }) &&
           each_run(in.length, groups, rows->stream, error, [=] __device__(auto team, uint64_t j) {
               const double sum =
                   sum_columns(team, groups, [&](int group) { return partial[group][int(j)]; });
               if (team.lane == 0)
                   out[j] = sum;
           });
}

} // namespace

bool rp_cuda_stencil(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, stencil, ready->step, rows, error);
}

bool rp_cuda_total(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, total, ready->step, rows, error);
}
