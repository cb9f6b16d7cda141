/* Weights and filters views. A block takes two rows, as the parts of one complex row, and never leaves its
 * buffer: a transform by decimation in frequency leaves the bins in digit-reversed order, the response lies
 * in that order too, and a transform by decimation in time brings the samples back. */
#include <utility>

#include "kernels/cuda/primitives/dft.cuh"
#include "kernels/cuda/primitives/gaps.cuh"
#include "kernels/cuda/tomography/fbp.cuh"

namespace
{

constexpr int RADIX = 16;

/* The table has the factors that fade a row's ends, and then the response. */
uint64_t response_offset(const rp_scan &scan)
{
    return scan.taper;
}

/* A gap after every RADIX points keeps each pass off its neighbours' banks. */
__host__ __device__ constexpr int spread(int point)
{
    return point + int(unsigned(point) / RADIX);
}

template <class Real> struct Filter {
    const Real *planes, *weights, *fades, *response;
    Real *places;
    Complex<Real> *buffers; /* for rows that shared memory cannot hold */
    ViewLayout layout;
    uint64_t first_view, pair_count;
    int place_count;
    int height, width, margin, taper, length;
    Real center, middle, column_slope,
        row_slope; /* the last two are a pixel's tangent, seen from the source */
};

/* Calls put(j, value) for the sample at j if it is finite, and for all of a gap that begins there. */
template <class Real, class Put>
__device__ void put_mended(const Real *row, int width, int j, Real value, Put put)
{
    if (isfinite(value))
        put(j, value);
    else if (j == 0 || isfinite(row[j - 1]))
        bridge_gap(row, width, j, put);
}

/* The last row of an odd count is its own partner. */
template <class Real>
__device__ void load_weighted(const Filter<Real> &filter, uint64_t view, const int (&rows)[2],
                              Complex<Real> *points)
{
    const Real *weights = filter.weights + view * filter.width;
    const Real *samples[2];
    for (int part = 0; part < 2; part++)
        samples[part] =
            filter.planes + (view * filter.height + filter.layout.first_row + rows[part]) * filter.width;
    for (int j = threadIdx.x; j < filter.width; j += blockDim.x) {
        const Real values[2] = {__ldg(samples[0] + j), __ldg(samples[1] + j)};
#pragma unroll
        for (int part = 0; part < 2; part++) {
            const Real v = (filter.middle - Real(filter.layout.first_row + rows[part])) * filter.row_slope;
            put_mended(samples[part], filter.width, j, values[part], [&](int column, Real value) {
                const Real u = (Real(column) - filter.center) * filter.column_slope;
                Complex<Real> &point = points[spread(filter.margin + column)];
                (part ? point.im : point.re) = value * __ldg(weights + column) * rsqrt(1 + u * u + v * v);
            });
        }
    }
}

/* As rp_ramp_padded. */
template <class Real> __device__ void pad(const Filter<Real> &filter, Complex<Real> *points)
{
    const int end = filter.margin + filter.width, count = filter.length - filter.width;
    const Complex<Real> first = points[spread(filter.margin)], last = points[spread(end - 1)];
    for (int after = threadIdx.x; after < count; after += blockDim.x) {
        const int before = count - 1 - after, beyond = min(after, before);
        const Real fade = beyond < filter.taper ? __ldg(filter.fades + beyond) : 0;
        points[spread((end + after) & (filter.length - 1))] = (after < before ? last : first) * fade;
    }
}

/* Multiplies x[j] by exp(-2 pi i j turns). Each root is at most four products from the first. */
template <class Real> __device__ __forceinline__ void twiddle(Complex<Real> *x, Real turns)
{
    Complex<Real> roots[RADIX];
    sincospi(-2 * turns, &roots[1].im, &roots[1].re);
#pragma unroll
    for (int j = 1; j < RADIX; j++) {
        if (j > 1)
            roots[j] = roots[j / 2] * roots[j - j / 2];
        x[j] = x[j] * roots[j];
    }
}

/* The butterflies of points that are `stride` apart. */
template <bool IN_TIME, class Real> __device__ void run_pass(Complex<Real> *points, int length, int stride)
{
    const Real turns = 1 / Real(stride * RADIX);
    for (int butterfly = threadIdx.x; butterfly < length / RADIX; butterfly += blockDim.x) {
        const int k = butterfly & (stride - 1), first = (butterfly - k) * RADIX + k;
        Complex<Real> in[RADIX], out[RADIX];
#pragma unroll
        for (int j = 0; j < RADIX; j++)
            in[j] = points[spread(first + j * stride)];
        if (IN_TIME)
            twiddle(in, Real(k) * turns);
        dft<RADIX>(in, out);
        if (!IN_TIME)
            twiddle(out, Real(k) * turns);
#pragma unroll
        for (int j = 0; j < RADIX; j++)
            points[spread(first + j * stride)] = out[j];
    }
    __syncthreads();
}

/* The last pass of one transform, the product, and the first pass of the other, all in registers. The bins
 * are conjugated, which makes the second transform an inverse. */
template <int N, class Real>
__device__ void apply_response(const Filter<Real> &filter, Complex<Real> *points, int span)
{
    if constexpr (N > 2)
        if (span < N)
            return apply_response<N / 2>(filter, points, span);
    const int groups = filter.length / N;
    for (int group = threadIdx.x; group < groups; group += blockDim.x) {
        Complex<Real> *own = points + spread(group * N), samples[N], bins[N];
#pragma unroll
        for (int j = 0; j < N; j++)
            samples[j] = own[j];
        dft<N>(samples, bins);
#pragma unroll
        for (int j = 0; j < N; j++)
            bins[j] = conjugate(bins[j]) * __ldg(filter.response + j * groups + group);
        dft<N>(bins, samples);
#pragma unroll
        for (int j = 0; j < N; j++)
            own[j] = samples[j];
    }
}

/* Leaves the conjugate of the filtered row. */
template <class Real> __device__ void convolve(const Filter<Real> &filter, Complex<Real> *points)
{
    int span = filter.length;
    for (; span > RADIX; span /= RADIX)
        run_pass<false>(points, filter.length, span / RADIX);
    apply_response<RADIX>(filter, points, span);
    __syncthreads();
    for (; span < filter.length; span *= RADIX)
        run_pass<true>(points, filter.length, span);
}

template <class Real>
__device__ void store(const Filter<Real> &filter, uint64_t view, const int (&rows)[2],
                      const Complex<Real> *points)
{
    const ViewLayout &layout = filter.layout;
    Real *place = filter.places + unsigned(filter.first_view + view) % filter.place_count * layout.samples;
    Real *upper = place + layout.start_of(rows[0]), *lower = place + layout.start_of(rows[1]);
    for (int j = threadIdx.x; j < layout.columns; j += blockDim.x) {
        const Complex<Real> point = points[spread(j)];
        lower[j * layout.step()] = -point.im;
        upper[j * layout.step()] = point.re;
    }
}

extern __shared__ double2 ramp_memory[];

template <class Real, bool IN_SHARED>
__global__ __launch_bounds__(BLOCK, sizeof(Real) == sizeof(float)
                                        ? 3
                                        : 1) void filter_kernel(const __grid_constant__ Filter<Real> filter)
{
    Complex<Real> *points = IN_SHARED ? reinterpret_cast<Complex<Real> *>(ramp_memory)
                                      : filter.buffers + uint64_t(blockIdx.x) * spread(filter.length);
    const unsigned pairs_in_view = (filter.layout.rows + 1) / 2;
    for (uint64_t pair = blockIdx.x; pair < filter.pair_count; pair += gridDim.x) {
        const uint64_t view = unsigned(pair) / pairs_in_view;
        const int upper = 2 * (unsigned(pair) % pairs_in_view),
                  rows[2] = {upper, min(upper + 1, filter.layout.rows - 1)};
        load_weighted(filter, view, rows, points);
        __syncthreads();
        pad(filter, points);
        __syncthreads();
        convolve(filter, points);
        store(filter, view, rows, points);
        __syncthreads();
    }
}

/* How `count` views are filtered. The work area holds their columns' weights, and then any buffers. */
struct Launch {
    uint64_t pairs, blocks, weight_bytes, buffer_bytes;
    bool in_shared;

    Launch(const rp_scan &scan, const rp_cuda_gpu &gpu, uint64_t count, uint64_t real_bytes)
        : pairs(count * rp_divide_up(rp_rows_seen(&scan).count, 2)),
          weight_bytes(rp_round_up(count * scan.columns * real_bytes, RP_CUDA_ALIGNMENT)),
          buffer_bytes(spread(int(rp_ramp_length(&scan))) * 2 * real_bytes),
          in_shared(buffer_bytes <= gpu.shared_bytes)
    {
        blocks = in_shared ? pairs : rp_min(pairs, gpu.multiprocessors);
    }
};

/* They are in double and have sines, so they are worked out once for all of a view's rows. */
template <class Real> bool weigh_columns(const rp_scan &scan, const rp_cuda_rows &rows, rp_error *error)
{
    const auto *geometry = static_cast<const rp_geometry *>(rows.store->setup);
    const uint64_t first = rows.first;
    return fill(Matrix<Real>(rows.work, scan.columns), rows.count, rows.stream, error,
                [=] __device__(uint64_t view, int column) {
                    return Real(rp_ray_weight(geometry, rp_geometry_views(geometry) + first + view, column));
                });
}

template <class Real> bool filter_in(const rp_cuda_step &ready, const rp_cuda_rows &rows, rp_error *error)
{
    const rp_scan &scan = *ready.step->scan;
    const Launch launch(scan, *rows.gpu, rows.count, sizeof(Real));
    if (!launch.pairs)
        return true;
    const Real *table = static_cast<const Real *>(ready.table.data);
    const Filter<Real> filter = {
        static_cast<const Real *>(rows.data),
        static_cast<const Real *>(rows.work),
        table,
        table + response_offset(scan),
        static_cast<Real *>(rows.store->data),
        reinterpret_cast<Complex<Real> *>(static_cast<char *>(rows.work) + launch.weight_bytes),
        ViewLayout(scan),
        rows.first,
        launch.pairs,
        int(rp_places_in_batches(&ready.step->gather)),
        int(scan.rows),
        int(scan.columns),
        int(scan.margin),
        int(scan.taper),
        int(rp_ramp_length(&scan)),
        Real(scan.center),
        Real(scan.middle),
        Real(scan.across * scan.inverse_sod),
        Real(scan.down * scan.inverse_sod),
    };
    const auto kernel = launch.in_shared ? filter_kernel<Real, true> : filter_kernel<Real, false>;
    if (!weigh_columns<Real>(scan, rows, error) ||
        !rp_cuda_check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            int(rows.gpu->shared_bytes)),
                       "load a kernel", error))
        return false;
    const unsigned threads = unsigned(rp_min(rp_max(filter.length / RADIX, 32), BLOCK));
    kernel<<<launch.blocks, threads, launch.in_shared ? launch.buffer_bytes : 0, rows.stream>>>(filter);
    return rp_cuda_launched(error);
}

/* The bin that apply_response finds at response[index]. */
uint64_t bin_at(uint64_t index, uint64_t length)
{
    uint64_t groups = 1, reversed = 0;
    while (groups * RADIX < length)
        groups *= RADIX;
    for (uint64_t digit = 1; digit < groups; digit *= RADIX)
        reversed = reversed * RADIX + index / digit % RADIX;
    return index - index % groups + reversed;
}

} // namespace

/* Reversing digits is its own inverse, so the bins are put in order by swaps. */
uint64_t fill_ramp_table(const rp_step *step, double *table)
{
    const rp_scan &scan = *step->scan;
    const uint64_t length = rp_ramp_length(&scan);
    if (table) {
        for (uint64_t j = 0; j < scan.taper; j++)
            table[j] = rp_ramp_padded(&scan, length, scan.margin + scan.columns + j).factor;
        double *response = table + response_offset(scan);
        rp_ramp_response(&scan, length, response);
        for (uint64_t bin = 0; bin < length; bin++)
            response[bin] = bin <= length / 2 ? response[bin] / double(length) : response[length - bin];
        for (uint64_t index = 0; index < length; index++)
            if (const uint64_t bin = bin_at(index, length); bin > index)
                std::swap(response[index], response[bin]);
    }
    return response_offset(scan) + length;
}

uint64_t ramp_work_bytes(const rp_step *step, const rp_cuda_gpu *gpu, uint64_t count, bool is_double)
{
    const Launch launch(*step->scan, *gpu, count, rp_cuda_real_bytes(is_double));
    return launch.weight_bytes + (launch.in_shared ? 0 : launch.blocks * launch.buffer_bytes);
}

bool filter_views(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, filter_in, *ready, *rows, error);
}
