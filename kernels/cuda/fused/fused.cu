/* The fused kernel: one pass over GPU memory for the plans that rp_fusion_of accepts.
 *
 * A warp loads a tile of rows into shared memory. Each row goes through its team's registers for dc, window
 * and the transform, and returns to the tile as bins. The ending is a loop over the bins that the plan keeps,
 * so only the length needs to be a template's argument. */
#include "common/util.h"
#include "kernels/cuda/fused/fused_fft.cuh"
#include "kernels/cuda/primitives/launch.cuh"

namespace
{

/* So few get a block each, which puts all their reads of the host's memory in flight at once. */
constexpr uint64_t FEW_ROWS = 256;

using Bins = Row<Complex<float>>;

/* phase | unwrap | linfit. */
template <class Team> __device__ Columns<float> fit_phases(Team team, Bins bins, const rp_linfit &fit)
{
    Line<float> line(bins.length);
    float x = line.centered(team.lane);
    unwrap_turns<float>(
        team, bins, bins.length, [](Complex<float> z, int) { return turns_of(z); },
        [&](int j, Complex<float>, float turns) {
            bins[j].re = turns;
            line.add_at(x, turns);
            x += team.size();
        });
    return finish_linfit<float>(
        team, line, bins.length, [&](int j) { return bins[j].re; }, TAU, fit);
}

/* Rows that lie end to end go through the tile, so that neighbouring threads store neighbouring values. The
 * host's memory would otherwise get a packet for each. */
template <int N>
__device__ void store_columns(Tile<N> &tile, const uint8_t *picked, const FusedChunk &chunk,
                              const Columns<float> &columns, uint64_t first_row, int rows)
{
    const int row = threadIdx.x / Tile<N>::THREADS, length = int(chunk.result_span.length);
    float *result = static_cast<float *>(chunk.result), *gathered = tile.columns;
    __syncwarp();
    if (threadIdx.x % Tile<N>::THREADS == 0) {
#pragma unroll 1
        for (int j = 0; j < length; j++)
            gathered[row * length + j] = columns.at[picked[j]];
    }
    __syncwarp();

    if (chunk.result_span.inner == 1) {
#pragma unroll 1
        for (int i = threadIdx.x; i < rows * length; i += WARP)
            result[first_row * length + i] = gathered[i];
    } else if (int(threadIdx.x) < rows) {
        const rp_row_place place = locate(chunk.result_span, first_row + threadIdx.x);
#pragma unroll 1
        for (int j = 0; j < length; j++)
            result[place.offset + j * place.stride] = gathered[threadIdx.x * length + j];
    }
}

template <int N> __device__ Bins kept_bins(Tile<N> &tile, const FusedPlan &plan, int row)
{
    return {&tile.bins[row][plan.first_bin], plan.bin_count};
}

/* Brings bins that are `stride` apart side by side, so that every later loop has constant offsets. */
template <class Team> __device__ void close_up(Team team, Bins bins, int stride)
{
#pragma unroll 1
    for (int start = 0; start < bins.length; start += team.size()) {
        const int j = start + team.lane;
        const Complex<float> z = bins[min(j, bins.length - 1) * stride];
        __syncwarp();
        if (j < bins.length)
            bins[j] = z;
    }
    __syncwarp();
}

/* An infinity becomes a number that turns_of can take, and that has the same phase. */
__device__ float bounded(float x)
{
    return isinf(x) ? copysignf(1e37f, x) : x;
}

template <class Team>
__device__ void apply_spectrum(Team team, Bins bins, const FusedPlan &plan, const FusedChunk &chunk,
                               uint64_t row)
{
#pragma unroll 1
    for (int j = team.lane; j < bins.length; j += team.size()) {
        const Complex<float> y =
            chunk.spectrum.at<Complex<float>>(row, plan.spectrum_first + j * plan.spectrum_stride);
        const Complex<float> z = plan.by_spectrum == RP_KERNEL_DIV
                                     ? bins[j] / y
                                     : bins[j] * (plan.by_spectrum == RP_KERNEL_MUL ? y : conjugate(y));
        bins[j] = plan.ending == Ending::LINFIT ? Complex<float>{bounded(z.re), bounded(z.im)} : z;
    }
    __syncwarp();
}

/* Neighbouring threads store neighbouring values: of a row, or of a frame. */
template <int N>
__device__ void store_bins(Tile<N> &tile, const FusedPlan &plan, const FusedChunk &chunk, uint64_t first_row,
                           int rows)
{
    const int across = chunk.result_span.inner == 1 ? max(Tile<N>::THREADS, 8) : Tile<N>::THREADS;
    for (int row = threadIdx.x / across; row < rows; row += WARP / across) {
        const Bins bins = kept_bins(tile, plan, row);
        const rp_row_place place = locate(chunk.result_span, first_row + row);
#pragma unroll 1
        for (int j = threadIdx.x % across; j < bins.length; j += across) {
            const uint64_t at = place.offset + j * place.stride;
            const Complex<float> z = bins[j];
            if (plan.ending == Ending::SPECTRUM)
                static_cast<Complex<float> *>(chunk.result)[at] = z;
            else if (plan.ending == Ending::PHASE)
                static_cast<float *>(chunk.result)[at] = phase_of(z);
            else
                static_cast<float *>(chunk.result)[at] =
                    plan.ending == Ending::ABS ? magnitude_of(z) : power_of(z);
        }
    }
}

template <int N>
__global__ __launch_bounds__(WARP,
                             Tile<N>::BLOCKS) void fused_kernel(const __grid_constant__ FusedBatch batch)
{
    __shared__ Tile<N> tile;
    const FusedPlan &plan = batch.plan;
    const FusedChunk &chunk = batch.chunks[blockIdx.y];
    const uint64_t first_row = uint64_t(blockIdx.x) * chunk.tile_rows;
    if (first_row >= chunk.input_span.count)
        return;
    const int rows = int(min(chunk.input_span.count - first_row, uint64_t(chunk.tile_rows)));
    const int row = threadIdx.x / Tile<N>::THREADS;

    stagger<N>(chunk);
    load_tile(tile, plan.load, chunk, first_row, rows);
    Share<N> share(tile.samples[row]);
    share.center(plan.centering, int(plan.load.slice.count));
    share.apply_window(plan.window);
    real_fft(share, plan.zero_dc, tile.bins[row]);
    prefetch_ahead<N>(chunk, first_row);
    if (__builtin_expect(plan.bin_stride != 1, false))
        close_up(share.team, kept_bins(tile, plan, row), plan.bin_stride);
    if (__builtin_expect(plan.by_spectrum != RP_KERNEL_NONE, false))
        apply_spectrum(share.team, kept_bins(tile, plan, row), plan, chunk, first_row + min(row, rows - 1));

    if (plan.ending != Ending::LINFIT && plan.ending != Ending::PHASEFIT)
        return store_bins(tile, plan, chunk, first_row, rows);
    const Bins bins = kept_bins(tile, plan, row);
    const Columns<float> columns = plan.ending == Ending::LINFIT
                                       ? fit_phases(share.team, bins, plan.linfit)
                                       : phasefit<float>(share.team, bins, plan.phasefit);
    store_columns(tile, plan.picked, chunk, columns, first_row, rows);
}

struct Variant {
    uint64_t n, rows;
    void (*kernel)(FusedBatch);
};

template <int N> constexpr Variant variant = {N, Tile<N>::ROWS, fused_kernel<N>};

const Variant variants[] = {variant<32>,  variant<64>,  variant<128>,
                            variant<256>, variant<512>, variant<1024>};

Centering centering_of(const rp_fusion &fusion)
{
    if (!fusion.center)
        return Centering::NONE;
    if (fusion.center->kernel == RP_KERNEL_DETREND)
        return Centering::LINE;
    const rp_step &rfft = *fusion.rfft;
    return rfft.transform.zero_dc && rfft.transform.n == rfft.in.length ? Centering::ROUGH : Centering::MEAN;
}

Ending ending_of(const rp_fusion &fusion)
{
    const rp_step *last = fusion.fit ? fusion.fit : fusion.measure;
    switch (last ? last->kernel : RP_KERNEL_NONE) {
    case RP_KERNEL_PHASE:
        return Ending::PHASE;
    case RP_KERNEL_ABS:
        return Ending::ABS;
    case RP_KERNEL_POWER:
        return Ending::POWER;
    case RP_KERNEL_LINFIT:
        return Ending::LINFIT;
    case RP_KERNEL_PHASEFIT:
        return Ending::PHASEFIT;
    default:
        return Ending::SPECTRUM;
    }
}

bool is_plain(const rp_load &load, const rp_cuda_rows &rows)
{
    return load.type == RP_F32 && rows.input.inner == 1 && uintptr_t(rows.data) % sizeof(float4) == 0 &&
           load.slice.stride == 1 && load.length % QUAD == 0 && load.slice.first % QUAD == 0 &&
           load.slice.count % QUAD == 0;
}

FusedChunk describe_chunk(const Variant &variant, const rp_load &load, const rp_fusion &fusion,
                          const rp_cuda_rows &rows)
{
    FusedChunk chunk = {};
    chunk.input = rows.data;
    chunk.result = rows.spare;
    chunk.input_span = rows.input;
    chunk.result_span = rows.result;
    chunk.tile_rows = rows.count <= FEW_ROWS && rows.input.inner == 1 ? 1 : int(variant.rows);
    chunk.is_plain = is_plain(load, rows);
    chunk.is_dense = chunk.is_plain && load.length == variant.n && load.slice.count == variant.n;
    if (fusion.spectrum)
        chunk.spectrum = operand_of(fusion.spectrum->operand, rows);
    return chunk;
}

FusedPlan describe_plan(const rp_load &load, const rp_fusion &fusion, const float *window)
{
    FusedPlan plan = {};
    plan.load = load;
    plan.centering = centering_of(fusion);
    plan.window = window;
    plan.zero_dc = fusion.rfft->transform.zero_dc;
    plan.first_bin = int(fusion.bins.first);
    plan.bin_stride = int(fusion.bins.stride);
    plan.bin_count = int(fusion.bins.count);
    if (fusion.spectrum) {
        plan.by_spectrum = fusion.spectrum->kernel;
        plan.spectrum_first = int(fusion.spectrum_bins.first);
        plan.spectrum_stride = int(fusion.spectrum_bins.stride);
    }
    plan.ending = ending_of(fusion);
    if (plan.ending == Ending::LINFIT)
        plan.linfit = fusion.fit->linfit;
    if (plan.ending == Ending::PHASEFIT)
        plan.phasefit = Phasefit(*fusion.fit);
    for (uint8_t j = 0; j < RP_FUSED_MOST_COLUMNS; j++)
        plan.picked[j] = fusion.pick ? fusion.pick->pick.columns[j] : j;
    return plan;
}

} // namespace

bool rp_cuda_fused(const rp_plan *plan, const rp_fusion *fusion, const float *window, rp_cuda_rows *rows,
                   unsigned count, rp_error *error)
{
    const Variant *chosen = variants;
    while (chosen->n < fusion->rfft->transform.n)
        chosen++;

    FusedBatch batch = {describe_plan(plan->load, *fusion, window), {}};
    uint64_t tiles = 0;
    for (unsigned i = 0; i < count; i++) {
        batch.chunks[i] = describe_chunk(*chosen, plan->load, *fusion, rows[i]);
        tiles = rp_max(tiles, rp_divide_up(rows[i].count, batch.chunks[i].tile_rows));
        rp_cuda_swap(&rows[i]);
    }
    chosen->kernel<<<dim3(unsigned(tiles), count), WARP, 0, rows->stream>>>(batch);
    return rp_cuda_launched(error);
}

bool rp_cuda_fused_warm(cudaStream_t stream, rp_error *error)
{
    for (const Variant &each : variants) {
        if (!rp_cuda_check(cudaFuncSetAttribute(each.kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                                cudaSharedmemCarveoutMaxShared),
                           "load a kernel", error))
            return false;
        each.kernel<<<1, WARP, 0, stream>>>({});
        if (!rp_cuda_launched(error))
            return false;
    }
    return true;
}
