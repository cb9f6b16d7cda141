/* welch, as kernels/chain/rows/welch.h describes it. The windows go through cuFFT a batch at a time, so they
 * stay in L2, and the memory that they take does not grow with their overlap. A batch has several whole rows,
 * or part of one. */
#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/primitives/launch.cuh"

#include <cufft.h>

extern "C" {
#include "kernels/chain/rows/welch.h"
#include "kernels/cuda/base/transform.h"
}

namespace
{

constexpr unsigned THREADS = 512;
constexpr unsigned POWERS_EACH = 8; /* that a thread adds up, where a bin has more */

struct Windows {
    unsigned n, hop, count;
    unsigned length, bins; /* of a row, before and after */
    bool is_complex;
};

struct WindowBatch {
    uint64_t first_row;
    unsigned rows;
    unsigned first, transforms; /* of each row */
    bool ends_rows;
};

/* The number of this thread's team. The last block's spare teams repeat the last, and must store nothing. */
__device__ unsigned team_number(Team<> team, unsigned count, bool &is_spare)
{
    const unsigned number = (blockIdx.x * THREADS + threadIdx.x) / team.size();
    is_spare = number >= count;
    return least(number, count - 1);
}

/* A team makes one transform's points. As in dc, the mean is taken off twice. */
template <class Real>
__global__ __launch_bounds__(THREADS) void cut_windows(Windows windows, WindowBatch batch, int team_size,
                                                       const Real *in, const Real *weights,
                                                       Complex<Real> *points)
{
    const Team<> team(team_size);
    bool is_spare;
    const unsigned number = team_number(team, batch.rows * batch.transforms, is_spare);
    const int n = windows.n, parts = windows.is_complex ? 2 : 1;
    const unsigned window = (batch.first + number % batch.transforms) * (2 / parts);
    const bool has_both = windows.is_complex || window + 1 < windows.count;
    const Real *re =
        in + ((batch.first_row + number / batch.transforms) * windows.length + window * windows.hop) * parts;
    const Real *im = re + (windows.is_complex ? 1 : windows.hop);
    const auto sample = [&](int j) { return Complex<Real>{re[j * parts], has_both ? im[j * parts] : 0}; };

    const Complex<Real> rough = sum_columns(team, n, sample) / Real(n);
    const Complex<Real> rest = sum_columns(team, n, [&](int j) { return sample(j) - rough; }) / Real(n);
    if (!is_spare)
        each_column(team, n, [&](int j) {
            points[uint64_t(number) * n + j] = (sample(j) - rough - rest) * weights[j];
        });
}

/* A team adds up one bin of one row. `carried` takes a long row's sums from batch to batch. */
template <class Real>
__global__ __launch_bounds__(THREADS) void add_powers(Windows windows, WindowBatch batch, int team_size,
                                                      const Complex<Real> *points, double *carried, Real *out)
{
    const Team<> team(team_size);
    bool is_spare;
    const unsigned number = team_number(team, batch.rows * windows.bins, is_spare);
    const unsigned n = windows.n, k = number % windows.bins;
    const bool has_mirror = !windows.is_complex && k > 0 && 2 * k < n;
    const Complex<Real> *first = points + uint64_t(number / windows.bins) * batch.transforms * n;
    double sum = sum_columns(team, int(batch.transforms), [&](int transform) {
        const Complex<Real> *bins = first + uint64_t(transform) * n;
        return double(power_of(bins[k]) + (has_mirror ? power_of(bins[n - k]) : 0));
    });
    if (is_spare || team.lane)
        return;
    sum += batch.first ? carried[k] : 0;
    if (batch.ends_rows)
        out[batch.first_row * windows.bins + number] = Real(sum);
    else
        carried[k] = sum;
}

/* The work area has the batch's points, the carried sums, and then cuFFT's own. */
struct WorkArea {
    uint64_t carried, cufft, end;
};

/* Until the transform is planned, this is the least that it may need. */
WorkArea work_area(const rp_cuda_step &ready)
{
    const rp_cuda_transform *transform = ready.transform;
    const uint64_t carried =
        transform ? rp_round_up(rp_cuda_transform_bytes(transform, 1), RP_CUDA_ALIGNMENT) : 0;
    const uint64_t cufft = carried + rp_round_up(ready.step->out.length * sizeof(double), RP_CUDA_ALIGNMENT);
    return {carried, cufft, cufft + (transform ? transform->work_bytes : 0)};
}

template <class Real>
bool run_batch(const rp_cuda_step &ready, WindowBatch batch, const rp_cuda_rows *rows, rp_error *error)
{
    const rp_step &step = *ready.step;
    const Windows windows = {unsigned(step.transform.n),   unsigned(step.welch.hop),
                             unsigned(step.welch.windows), unsigned(step.in.length),
                             unsigned(step.out.length),    step.in.is_complex};
    const WorkArea area = work_area(ready);
    char *work = static_cast<char *>(rows->work);
    Complex<Real> *points = static_cast<Complex<Real> *>(rows->work);
    const uint64_t transforms = batch.rows * batch.transforms, sums = batch.rows * windows.bins;
    const unsigned cutters = rp_cuda_team_size(windows.n * sizeof *points);
    unsigned adders = 1;
    while (adders < THREADS && adders * POWERS_EACH < batch.transforms)
        adders *= 2;

    cut_windows<<<rp_divide_up(transforms * cutters, THREADS), THREADS, 0, rows->stream>>>(
        windows, batch, int(cutters), static_cast<const Real *>(rows->data),
        static_cast<const Real *>(ready.table.data), points);
    if (!rp_cuda_launched(error) ||
        !rp_cuda_transform_run(ready.transform, points, transforms, work + area.cufft, rows->track,
                               rows->stream, error))
        return false;
    add_powers<<<rp_divide_up(sums * adders, THREADS), THREADS, 0, rows->stream>>>(
        windows, batch, int(adders), static_cast<const Complex<Real> *>(points),
        reinterpret_cast<double *>(work + area.carried), static_cast<Real *>(rows->spare));
    return rp_cuda_launched(error);
}

} // namespace

uint64_t rp_cuda_welch_work(const rp_cuda_step *ready, uint64_t, bool)
{
    return work_area(*ready).end;
}

bool rp_cuda_welch(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    const uint64_t transforms = rp_welch_transforms(ready->step), most = ready->transform->batch;
    const uint64_t rows_each = rp_max(most / transforms, 1);
    for (uint64_t row = 0; row < rows->count; row += rows_each) {
        for (uint64_t first = 0; first < transforms; first += most) {
            const WindowBatch batch = {row, unsigned(rp_min(rows_each, rows->count - row)), unsigned(first),
                                       unsigned(rp_min(most, transforms - first)),
                                       first + most >= transforms};
            if (!BY_PRECISION(rows, run_batch, *ready, batch, rows, error) ||
                !rp_cuda_checkpoint(rows, error))
                return false;
        }
    }
    rp_cuda_swap(rows);
    return true;
}
