/* unwrap2, as kernels/chain/planes/unwrap2.h describes it. Most chunks need only the first two kernels. cuFFT
 * cannot be told on the GPU to skip its work, so the stream's thread waits to learn whether any plane needs
 * more. */
#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/planes/planes.cuh"
#include "kernels/cuda/planes/poisson.cuh"

namespace
{

struct PlaneState {
    int needs_fit, is_masked, is_iterating;
    double energy; /* the residual times the correction */
    double factor; /* of the direction, in the next kernel that goes along the rows */
    double offset; /* the gaps' circular mean */
    double first_turns;
};

/* What a row's team leaves for its plane's. */
struct RowSums {
    double sums[2];
    int first; /* its first sample that is not masked, counted in the plane */
};

/* The surface is fitted where the result will be. */
template <class Real> struct Unwrapping {
    int height, width;
    const Real *wrapped;
    Real *surface, *residual, *direction, *correction;
    PlaneState *states;
    RowSums *rows;
    unsigned *flag;
};

/* One row, as its team sees it. */
struct PlaneRow {
    PlaneState &state;
    RowSums &sums;
    uint64_t first; /* sample, in the chunk */
    int i;
};

template <class Real> __device__ PlaneRow row_of(const Unwrapping<Real> &u, Worker worker)
{
    const uint64_t plane = worker.number / u.height;
    return {u.states[plane], u.rows[worker.number], worker.number * u.width,
            int(worker.number - plane * u.height)};
}

/* The sum of what the rows of the worker's plane have left. */
template <class Real> __device__ double over_rows(const Unwrapping<Real> &u, Worker worker, int which)
{
    return sum_columns(worker.team, u.height,
                       [&](int i) { return u.rows[worker.number * u.height + i].sums[which]; });
}

template <class Real> __device__ Real in_turns(Real radians)
{
    return radians * Real(1 / TAU);
}

template <class Real> __device__ Real turns_between(Real before, Real after)
{
    return rint(in_turns(after - before));
}

template <class Real> __device__ Real less_turns(Real wrapped, Real turns)
{
    return Real(fma(-TAU, double(turns), double(wrapped)));
}

/* A plane's team leaves the turns of each row's first sample. */
template <class Real> __device__ void integrate_down(const Unwrapping<Real> &u, Worker worker)
{
    const uint64_t first_row = worker.number * u.height;
    const auto first_of = [&](int i) { return __ldg(u.wrapped + (first_row + i) * u.width); };
    Real carry = 0;
    for (int start = 0; start < u.height; start += worker.team.size()) {
        const int own = start + worker.team.lane, i = min(own, u.height - 1);
        const Real turns =
            worker.team.running_sum(turns_between(first_of(max(i - 1, 0)), first_of(i)), carry);
        if (own == i && !worker.is_spare)
            u.rows[first_row + i].sums[0] = turns;
    }
    if (worker.stores_sum())
        u.states[worker.number] = {};
}

/* It also looks for residues and masked corners in the cells above the row. */
template <class Real> __device__ void integrate_across(const Unwrapping<Real> &u, Worker worker)
{
    const PlaneRow row = row_of(u, worker);
    const Real *own = u.wrapped + row.first, *above = row.i ? own - u.width : own;
    Real carry = Real(row.sums.sums[0]);
    int residues = 0;
    for (int start = 0; start < u.width; start += worker.team.size()) {
        const int column = start + worker.team.lane, j = min(column, u.width - 1), before = max(j - 1, 0);
        const Real here = __ldg(own + j), left = __ldg(own + before);
        const Real up = __ldg(above + j), corner = __ldg(above + before);
        const Real across = turns_between(left, here), turns = worker.team.running_sum(across, carry);
        residues |=
            (turns_between(corner, left) + across) - (turns_between(corner, up) + turns_between(up, here)) !=
            0;
        if (column == j && !worker.is_spare)
            u.surface[row.first + j] = less_turns(here, turns);
    }
    if (worker.team.sum(residues) && worker.stores_sum() && !atomicExch(&row.state.needs_fit, 1))
        *u.flag = 1;
}

/* Sums difference(neighbour, turns) over a sample's neighbours that are not masked. It lies so many turns
 * above each. */
template <class Real, class Difference>
__device__ Real sum_differences(const Unwrapping<Real> &u, const PlaneRow &row, int j, Difference difference)
{
    const uint64_t at = row.first + j;
    const auto towards = [&](bool exists, int64_t jump) {
        const uint64_t neighbour = exists ? at + jump : at;
        const Real turns = in_turns(__ldg(u.wrapped + at) - __ldg(u.wrapped + neighbour));
        const Real value = difference(neighbour, turns);
        return isfinite(turns) ? value : 0;
    };
    return towards(row.i > 0, -u.width) + towards(j > 0, -1) + towards(j + 1 < u.width, 1) +
           towards(row.i + 1 < u.height, u.width);
}

/* Planes that need no fit get a residual too, since Poisson's equation is solved for all. */
template <class Real> __device__ void begin_fit(const Unwrapping<Real> &u, Worker worker)
{
    const PlaneRow row = row_of(u, worker);
    const bool needs_fit = row.state.needs_fit;
    int is_masked = 0;
    each_column(worker.team, worker.is_spare ? 0 : u.width, [&](int j) {
        is_masked |= !isfinite(u.wrapped[row.first + j]);
        u.residual[row.first + j] =
            sum_differences(u, row, j, [](uint64_t, Real turns) { return turns - rint(turns); });
        if (needs_fit)
            u.surface[row.first + j] = u.direction[row.first + j] = 0;
    });
    if (worker.team.sum(is_masked) && worker.stores_sum())
        row.state.is_masked = 1;
    if (row.i == 0 && worker.stores_sum())
        row.state.is_iterating = needs_fit;
}

/* Leaves the sum of term(row, j), if the plane is still iterating. */
template <class Real, class Term>
__device__ void iterate_row(const Unwrapping<Real> &u, Worker worker, Term term)
{
    const PlaneRow row = row_of(u, worker);
    const int length = row.state.is_iterating && !worker.is_spare ? u.width : 0;
    const double sum =
        sum_columns(worker.team, length, [&](int j) { return double(term(row, j, row.first + j)); });
    if (worker.stores_sum())
        row.sums.sums[0] = sum;
}

template <class Real> __device__ void measure_residual(const Unwrapping<Real> &u, Worker worker)
{
    iterate_row(u, worker, [&](const PlaneRow &row, int, uint64_t at) {
        if (!row.state.is_masked)
            u.surface[at] = u.correction[at];
        return u.residual[at] * u.correction[at];
    });
}

template <class Real>
__device__ void test_convergence(const Unwrapping<Real> &u, Worker worker, double tolerance)
{
    const double energy = over_rows(u, worker, 0);
    PlaneState &state = u.states[worker.number];
    if (!worker.stores_sum() || !state.is_iterating)
        return;
    state.is_iterating = state.is_masked && energy > tolerance;
    state.factor = state.energy ? energy / state.energy : 0;
    state.energy = energy;
    if (state.is_iterating)
        *u.flag = 1;
}

/* Calls update(at, factor) for the row's samples, if the plane is still iterating. */
template <class Real, class Update>
__device__ void update_row(const Unwrapping<Real> &u, Worker worker, Update update)
{
    const PlaneRow row = row_of(u, worker);
    const Real factor = Real(row.state.factor);
    if (row.state.is_iterating && !worker.is_spare)
        each_column(worker.team, u.width, [&](int j) { update(row.first + j, factor); });
}

template <class Real> __device__ void choose_direction(const Unwrapping<Real> &u, Worker worker)
{
    update_row(u, worker, [&](uint64_t at, Real factor) {
        u.direction[at] = u.correction[at] + factor * u.direction[at];
    });
}

/* The direction's Laplacian takes the correction's place. */
template <class Real> __device__ void measure_direction(const Unwrapping<Real> &u, Worker worker)
{
    iterate_row(u, worker, [&](const PlaneRow &row, int j, uint64_t at) {
        const Real own = u.direction[at];
        const Real sum = sum_differences(
            u, row, j, [&](uint64_t neighbour, Real) { return own - u.direction[neighbour]; });
        u.correction[at] = sum;
        return own * sum;
    });
}

template <class Real> __device__ void choose_distance(const Unwrapping<Real> &u, Worker worker)
{
    const double curvature = over_rows(u, worker, 0);
    PlaneState &state = u.states[worker.number];
    if (worker.stores_sum())
        state.factor = curvature > 0 ? state.energy / curvature : 0;
}

template <class Real> __device__ void descend(const Unwrapping<Real> &u, Worker worker)
{
    update_row(u, worker, [&](uint64_t at, Real distance) {
        u.surface[at] += distance * u.direction[at];
        u.residual[at] -= distance * u.correction[at];
    });
}

/* How many turns a sample lies above the surface. */
template <class Real> __device__ Real gap_at(const Unwrapping<Real> &u, uint64_t at)
{
    return fma(u.wrapped[at], Real(1 / TAU), -u.surface[at]);
}

template <class Real> __device__ void sum_gaps(const Unwrapping<Real> &u, Worker worker)
{
    const PlaneRow row = row_of(u, worker);
    int first = INT32_MAX;
    const Complex<double> sum = sum_columns(worker.team, row.state.needs_fit ? u.width : 0, [&](int j) {
        const Real gap = gap_at(u, row.first + j);
        Complex<Real> phasor = {};
        if (isfinite(gap)) {
            sincospi(2 * (gap - rint(gap)), &phasor.im, &phasor.re);
            first = min(first, row.i * u.width + j);
        }
        return convert<double>(phasor);
    });
    first = worker.team.reduce(first, Earlier());
    if (worker.stores_sum())
        row.sums = {{sum.re, sum.im}, first};
}

/* The surface is free by a constant, and the best one is the gaps' circular mean. */
template <class Real> __device__ void align_surface(const Unwrapping<Real> &u, Worker worker)
{
    const uint64_t first_row = worker.number * u.height;
    const Complex<double> sum = {over_rows(u, worker, 0), over_rows(u, worker, 1)};
    int first = INT32_MAX;
    each_column(worker.team, u.height, [&](int i) { first = min(first, u.rows[first_row + i].first); });
    first = worker.team.reduce(first, Earlier());
    if (!worker.stores_sum() || first == INT32_MAX)
        return;
    PlaneState &state = u.states[worker.number];
    state.offset = turns_of(sum);
    state.first_turns = rint(gap_at(u, first_row * u.width + first) - Real(state.offset));
}

template <class Real> __device__ void round_to_surface(const Unwrapping<Real> &u, Worker worker)
{
    const PlaneRow row = row_of(u, worker);
    const Real offset = Real(row.state.offset), first_turns = Real(row.state.first_turns);
    each_column(worker.team, row.state.needs_fit && !worker.is_spare ? u.width : 0, [&](int j) {
        const uint64_t at = row.first + j;
        u.surface[at] = less_turns(u.wrapped[at], rint(gap_at(u, at) - offset) - first_turns);
    });
}

/* Where things lie in the work area, after the planes' states. */
struct WorkArea {
    uint64_t rows, residual, direction, correction, points, cufft, end;
};

/* Until the transform is planned, this is the least that it may need. */
WorkArea work_area(const rp_cuda_step &ready, uint64_t count, uint64_t real_bytes)
{
    const rp_form &form = ready.step->in;
    const uint64_t planes = count * rp_form_samples(&form) * real_bytes;
    const uint64_t pairs = count * rp_divide_up(rp_poisson_lines(&form).count, 2);
    uint64_t end = 0;
    const auto after = [&](uint64_t bytes) { return end += rp_round_up(bytes, RP_CUDA_ALIGNMENT); };
    return {after(count * sizeof(PlaneState)),
            after(count * form.height * sizeof(RowSums)),
            after(planes),
            after(planes),
            after(planes),
            after(ready.transform ? rp_cuda_transform_bytes(ready.transform, pairs) : planes),
            after(ready.transform ? ready.transform->work_bytes : 0)};
}

/* Both launch function(u, worker, ...). */
#define ON_ROWS(function)                                             \
    launch_teams(rows->count *u.height, u.width, rows->stream, error, \
                 [=] __device__(Worker worker) { function(u, worker); })
#define ON_PLANES(function, ...)                             \
    launch_teams(rows->count, u.height, rows->stream, error, \
                 [=] __device__(Worker worker) { function(u, worker, ##__VA_ARGS__); })

template <class Real>
bool fit_surfaces(const rp_cuda_step &ready, Unwrapping<Real> u, WorkArea area, const rp_cuda_rows *rows,
                  rp_error *error)
{
    char *work = static_cast<char *>(rows->work);
    const Poisson<Real> poisson = {rp_poisson_lines(&ready.step->in), u.residual, u.correction,
                                   reinterpret_cast<Complex<Real> *>(work + area.points)};
    const double tolerance = rp_unwrap2_tolerance(&ready.step->in, rows->is_double);
    for (int iteration = 0; iteration < RP_UNWRAP2_MOST_ITERATIONS; iteration++) {
        bool any_goes_on;
        if (!solve_poisson(poisson, ready.transform, work + area.cufft, rows, error) ||
            !ON_ROWS(measure_residual) || !ON_PLANES(test_convergence, tolerance) ||
            !rp_cuda_take_flag(rows, &any_goes_on, error))
            return false;
        if (!any_goes_on)
            break;
        if (!ON_ROWS(choose_direction) || !ON_ROWS(measure_direction) || !ON_PLANES(choose_distance) ||
            !ON_ROWS(descend))
            return false;
    }
    return true;
}

template <class Real> bool unwrap_planes(const rp_cuda_step &ready, rp_cuda_rows *rows, rp_error *error)
{
    const WorkArea area = work_area(ready, rows->count, sizeof(Real));
    char *work = static_cast<char *>(rows->work);
    const Unwrapping<Real> u = {int(ready.step->in.height),
                                int(ready.step->in.length),
                                static_cast<const Real *>(rows->data),
                                static_cast<Real *>(rows->spare),
                                reinterpret_cast<Real *>(work + area.residual),
                                reinterpret_cast<Real *>(work + area.direction),
                                reinterpret_cast<Real *>(work + area.correction),
                                reinterpret_cast<PlaneState *>(work),
                                reinterpret_cast<RowSums *>(work + area.rows),
                                rows->flag};
    rp_cuda_swap(rows);
    bool any_needs_fit;
    if (!ON_PLANES(integrate_down) || !ON_ROWS(integrate_across) ||
        !rp_cuda_take_flag(rows, &any_needs_fit, error))
        return false;
    return !any_needs_fit || (ON_ROWS(begin_fit) && fit_surfaces(ready, u, area, rows, error) &&
                              ON_ROWS(sum_gaps) && ON_PLANES(align_surface) && ON_ROWS(round_to_surface));
}

} // namespace

uint64_t rp_cuda_unwrap2_work(const rp_cuda_step *ready, uint64_t count, bool is_double)
{
    return work_area(*ready, count, rp_cuda_real_bytes(is_double)).end;
}

bool rp_cuda_unwrap2(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, unwrap_planes, *ready, rows, error);
}
