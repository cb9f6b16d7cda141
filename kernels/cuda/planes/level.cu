/* level, as kernels/chain/planes/level.h describes it. The kernels along a row are built for three orders, so
 * that every sum has a register, and drop the terms that are not wanted. */
#include "kernels/cuda/planes/planes.cuh"

extern "C" {
#include "kernels/chain/planes/level.h"
}

namespace
{

/* One sweep over a chunk's planes. */
template <class Real> struct Sweep {
    rp_level_sweep level;
    int height, width;
    const Real *planes;
    Operand weights; /* the number 1 if there are none */
    int weights_down, weights_across;
    double *work;
    uint64_t work_pitch;

    __device__ double *work_of(uint64_t plane) const
    {
        return work + plane * work_pitch;
    }
};

template <class Real> Sweep<Real> sweep_of(const rp_step &step, const rp_cuda_rows &rows, int order)
{
    Operand weights = operand_of(step.weights, rows);
    weights.number.re = 1;
    return {rp_level_sweep_of(&step.in, order),
            int(step.in.height),
            int(step.in.length),
            static_cast<const Real *>(rows.data),
            weights,
            int(step.weights.down_pitch),
            int(step.weights.across_pitch),
            static_cast<double *>(rows.work),
            rp_level_sweep_of(&step.in, step.detrend_order).end};
}

__device__ double position(rp_level_axis axis, int j)
{
    return axis.start + axis.step * j;
}

/* Calls visit(a, value T[a](x)) for each a below `count`. */
template <class Visit>
__device__ __forceinline__ void each_chebyshev(int count, double value, double x, Visit visit)
{
    double earlier = value * x; /* T[-1] is T[1] */
#pragma unroll
    for (int a = 0; a < count; a++) {
        visit(a, value);
        earlier = 2 * x * value - earlier;
        swap(earlier, value);
    }
}

template <int MOST, class Real> __device__ void sum_row(const Sweep<Real> &sweep, Worker worker)
{
    const uint64_t plane = worker.number / sweep.height;
    const int i = int(worker.number - plane * sweep.height), order = sweep.level.order;
    double *work = sweep.work_of(plane);
    const rp_level_axis across = rp_level_axes_of(&sweep.level, work).across;
    const Real *row = sweep.planes + worker.number * sweep.width;
    double of_weights[RP_WEIGHT_MOMENTS(MOST)] = {}, of_samples[MOST + 1] = {};
    each_column(worker.team, sweep.width, [&](int j) {
        const Real given = __ldg(row + j);
        const Real weight =
            sweep.weights.template at<Real>(plane, i * sweep.weights_down + j * sweep.weights_across);
        const bool counts = bool(isfinite(given)) & (weight > 0);
        const double f = counts ? given : 0, w = counts ? weight : 0, x = position(across, j);
        each_chebyshev(RP_WEIGHT_MOMENTS(MOST), w, x, [&](int a, double term) { of_weights[a] += term; });
        each_chebyshev(MOST + 1, w * f, x, [&](int a, double term) { of_samples[a] += term; });
    });

    double *moments = work + sweep.level.rows + uint64_t(i) * RP_ROW_MOMENTS(order);
    const auto store = [&](int at, double own) {
        const double sum = worker.team.sum(own);
        if (worker.stores_sum())
            moments[at] = sum;
    };
#pragma unroll
    for (int a = 0; a < RP_WEIGHT_MOMENTS(MOST); a++)
        if (a < RP_WEIGHT_MOMENTS(order))
            store(a, of_weights[a]);
#pragma unroll
    for (int a = 0; a <= MOST; a++)
        if (a <= order)
            store(RP_WEIGHT_MOMENTS(order) + a, of_samples[a]);
}

/* A team sums one of a plane's moments. */
template <class Real> __device__ void sum_down(const Sweep<Real> &sweep, Worker worker)
{
    const int each = RP_ROW_MOMENTS(sweep.level.order), count = each * RP_WEIGHT_MOMENTS(sweep.level.order);
    const int moment = int(worker.number % count), b = moment / each;
    double *work = sweep.work_of(worker.number / count);
    const rp_level_axis down = rp_level_axes_of(&sweep.level, work).down;
    const double *column = work + sweep.level.rows + moment % each;
    const double sum = sum_columns(worker.team, sweep.height, [&](int i) {
        double last = 0;
        each_chebyshev(b + 1, column[uint64_t(i) * each], position(down, i),
                       [&](int, double term) { last = term; });
        return last;
    });
    if (worker.stores_sum())
        work[sweep.level.moments + moment] = sum;
}

template <int MOST, class Real>
__device__ void subtract_row(const Sweep<Real> &sweep, Worker worker, Real *out)
{
    const uint64_t plane = worker.number / sweep.height, first = worker.number * sweep.width;
    const double *work = sweep.work_of(plane);
    const rp_level_axes axes = rp_level_axes_of(&sweep.level, work);
    const double y = position(axes.down, int(worker.number - plane * sweep.height));
    double coefficients[MOST + 1];
#pragma unroll
    for (int a = 0; a <= MOST; a++)
        coefficients[a] = rp_level_row_coefficient(&sweep.level, work, a, y);
    each_column(worker.team, worker.is_spare ? 0 : sweep.width, [&](int j) {
        double sum = 0;
        each_chebyshev(MOST + 1, 1, position(axes.across, j),
                       [&](int a, double term) { sum += coefficients[a] * term; });
        out[first + j] = Real(__ldg(sweep.planes + first + j) - sum);
    });
}

/* Ends with the survey's axes, or with the coefficients. */
template <int MOST, class Real>
bool run_sweep(Sweep<Real> sweep, bool is_survey, const rp_cuda_rows *rows, rp_error *error)
{
    const uint64_t moments = RP_ROW_MOMENTS(sweep.level.order) * RP_WEIGHT_MOMENTS(sweep.level.order);
    return launch_teams(rows->count * sweep.height, sweep.width, rows->stream, error,
                        [=] __device__(Worker worker) { sum_row<MOST>(sweep, worker); }) &&
           launch_teams(rows->count * moments, sweep.height, rows->stream, error,
                        [=] __device__(Worker worker) { sum_down(sweep, worker); }) &&
           launch_teams(rows->count, 1, rows->stream, error, [=] __device__(Worker worker) {
               if (worker.is_spare)
                   return;
               if (is_survey)
                   rp_level_end_survey(&sweep.level, sweep.work_of(worker.number));
               else
                   rp_level_solve(&sweep.level, sweep.work_of(worker.number));
           });
}

template <int MOST, class Real> bool level_up_to(const rp_step &step, rp_cuda_rows *rows, rp_error *error)
{
    const Sweep<Real> survey = sweep_of<Real>(step, *rows, RP_SURVEY_ORDER);
    const Sweep<Real> sweep = sweep_of<Real>(step, *rows, step.detrend_order);
    rp_cuda_swap(rows);
    Real *out = static_cast<Real *>(rows->data);
    return (!sweep.level.is_surveyed || run_sweep<RP_SURVEY_ORDER>(survey, true, rows, error)) &&
           run_sweep<MOST>(sweep, false, rows, error) &&
           launch_teams(rows->count * sweep.height, sweep.width, rows->stream, error,
                        [=] __device__(Worker worker) { subtract_row<MOST>(sweep, worker, out); });
}

template <class Real> bool level_planes(const rp_step &step, rp_cuda_rows *rows, rp_error *error)
{
    return step.detrend_order <= 1   ? level_up_to<1, Real>(step, rows, error)
           : step.detrend_order <= 3 ? level_up_to<3, Real>(step, rows, error)
                                     : level_up_to<RP_MAX_LEVEL_ORDER, Real>(step, rows, error);
}

} // namespace

uint64_t rp_cuda_level_work(const rp_cuda_step *ready, uint64_t count, bool)
{
    return count * rp_level_sweep_of(&ready->step->in, ready->step->detrend_order).end * sizeof(double);
}

bool rp_cuda_level(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, level_planes, *ready->step, rows, error);
}
