/* Launches the tile kernel: the interpreter, or one that has been compiled for the segment. */
#include "kernels/cuda/tile/describe.cuh"
#include "kernels/cuda/tile/tile_kernel.cuh"

/* A step with launches of its own has the functions rp_cuda_NAME and rp_cuda_NAME_work. */
#define RUNS_ALONE(code, name)                              \
    template <> struct Declared<code> {                     \
        static constexpr int SCOPE = RP_CUDA_ALONE;         \
        static constexpr auto LAUNCH = rp_cuda_##name;      \
        static constexpr auto WORK = rp_cuda_##name##_work; \
    }

/* One that gathers has the table of functions rp_cuda_NAME. */
#define GATHERS(code, name)                                \
    extern "C" const rp_cuda_gathering rp_cuda_##name;     \
    template <> struct Declared<code> {                    \
        static constexpr int SCOPE = RP_CUDA_GATHERS;      \
        static constexpr auto GATHERING = &rp_cuda_##name; \
    }

RUNS_ALONE(RP_KERNEL_MATMUL, matmul);
RUNS_ALONE(RP_KERNEL_ESCAPE, escape);
RUNS_ALONE(RP_KERNEL_WELCH, welch);
RUNS_ALONE(RP_CUDA_WIDE_MEDFILT, wide_medfilt);
RUNS_ALONE(RP_KERNEL_PEAK2, peak2);
RUNS_ALONE(RP_KERNEL_UNWRAP2, unwrap2);
RUNS_ALONE(RP_KERNEL_LEVEL, level);
RUNS_ALONE(RP_KERNEL_FIT, fit);
GATHERS(RP_KERNEL_FBP, fbp);
GATHERS(RP_KERNEL_CENTER, find_center);
GATHERS(RP_KERNEL_RENDER, render);

namespace
{

/* The kernels' static shared memory, for sums across warps. */
constexpr int FOR_TEAMS = 1024;

template <int CODE = RP_KERNEL_NONE + 1> struct rp_cuda_operation declared(int code)
{
    static_assert(Declared<CODE>::SCOPE, "an operation has no function for the GPU");
    if constexpr (CODE + 1 < RP_CUDA_CODE_END)
        if (code != CODE)
            return declared<CODE + 1>(code);
    if constexpr (Declared<CODE>::SCOPE == RP_CUDA_ALONE)
        return {RP_CUDA_ALONE, Declared<CODE>::LAUNCH, Declared<CODE>::WORK, nullptr};
    else if constexpr (Declared<CODE>::SCOPE == RP_CUDA_GATHERS)
        return {RP_CUDA_GATHERS, nullptr, nullptr, Declared<CODE>::GATHERING};
    else
        return {rp_cuda_scope(Declared<CODE>::SCOPE), nullptr, nullptr, nullptr};
}

/* Adds up the blocks' sums, in an order that their number fixes. A block takes a few columns. */
constexpr int SUMMED_COLUMNS = 8, SUMMING_THREADS = 128;

__global__ void add_partial_sums(const double *partial, int rows, uint64_t length, double *total)
{
    __shared__ double sums[SUMMING_THREADS][SUMMED_COLUMNS];
    const uint64_t j = uint64_t(blockIdx.x) * SUMMED_COLUMNS + threadIdx.x;
    double &sum = sums[threadIdx.y][threadIdx.x] = 0;
#pragma unroll 4
    for (int row = threadIdx.y; row < rows && j < length; row += blockDim.y)
        sum += partial[row * length + j];
    for (unsigned half = blockDim.y / 2; half; half /= 2) {
        __syncthreads();
        if (threadIdx.y < half)
            sum += sums[threadIdx.y + half][threadIdx.x];
    }
    if (threadIdx.y == 0 && j < length)
        total[j] = sum;
}

bool finish_total(const rp_cuda_stage &stage, uint64_t runs, const rp_cuda_rows &rows, rp_error *error)
{
    const uint64_t length = rp_cuda_shape_bytes(stage.out, true) / sizeof(double);
    unsigned threads = 4;
    while (threads < SUMMING_THREADS && 4 * threads < runs)
        threads *= 2;
    add_partial_sums<<<rp_divide_up(length, SUMMED_COLUMNS), dim3(SUMMED_COLUMNS, threads), 0, rows.stream>>>(
        static_cast<const double *>(rows.work), int(runs), length, static_cast<double *>(rows.spare));
    return rp_cuda_launched(error);
}

bool interpret(const SegmentLaunch &launch, const rp_cuda_rows &rows, rp_error *error)
{
    const auto kernel = rows.is_double ? tile_kernel<double> : tile_kernel<float>;
    kernel<<<launch.blocks, launch.threads, launch.shared_bytes, rows.stream>>>(launch.segment);
    return rp_cuda_launched(error);
}

template <class Real> bool load_kernel(int shared_bytes, rp_error *error)
{
    return rp_cuda_check(
        cudaFuncSetAttribute(tile_kernel<Real>, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes),
        "load a kernel", error);
}

} // namespace

struct rp_cuda_operation rp_cuda_operation_of(int code)
{
    return declared(code);
}

bool rp_cuda_run_segment(const rp_cuda_stage *stage, const rp_cuda_ends *ends, const rp_cuda_rows *rows,
                         rp_error *error)
{
    SegmentLaunch launch;
    describe(*stage, *ends, *rows, launch);
    rp_cuda_compiled *compiled = rows->gpu->compiled;
    void *kernel = nullptr;
    if (launch.can_be_compiled() &&
        !rp_cuda_compiled_find(compiled, launch.words(), rows->samples_run, &kernel, error))
        return false;
    const bool launched =
        kernel ? rp_cuda_compiled_launch(compiled, kernel, launch.blocks, launch.threads, launch.shared_bytes,
                                         rows->stream, &launch.segment, error)
               : interpret(launch, *rows, error);
    return launched && (!stage->totals || finish_total(*stage, launch.runs, *rows, error));
}

bool rp_cuda_tiles_start(const rp_cuda_options *options, const cudaDeviceProp *properties, rp_cuda_gpu *gpu,
                         rp_error *error)
{
    const int most = int(properties->sharedMemPerBlockOptin) - FOR_TEAMS;
    gpu->shared_bytes = rp_min(most, options->shared_memory - FOR_TEAMS);
    gpu->multiprocessors = properties->multiProcessorCount;
    return load_kernel<float>(most, error) && load_kernel<double>(most, error) &&
           rp_cuda_long_rows_start(error) &&
           (gpu->compiled =
                rp_cuda_compiled_open(options, 10 * properties->major + properties->minor, most, error));
}
