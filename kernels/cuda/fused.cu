/* The fused kernel: one pass over GPU memory for the plans that rp_fusion_of accepts.
 *
 * A warp loads a tile of rows into shared memory. Each row goes through its team's registers for dc, window
 * and the transform, and returns to the tile as bins. The ending is a loop over the bins that the plan keeps,
 * so only the length needs to be a template's argument. */
#include "common/util.h"
#include "kernels/cuda/fused_fft.cuh"

namespace
{

using Bins = Row<Complex<float>>;

/* phase | unwrap | linfit. */
template <class Team> __device__ Columns<float> fit_phases(Team team, Bins bins, const rp_linfit &fit)
{
    Line<float> line(bins.length);
    unwrap_turns<float>(
        team, bins, bins.length, [](Complex<float> z, int) { return turns_of(z); },
        [&](int j, Complex<float>, float turns) {
            bins[j].re = turns;
            line.add(j, turns);
        });
    return finish_linfit<float>(
        team, line, bins.length, [&](int j) { return bins[j].re; }, TAU, fit);
}

__device__ void store_columns(const FusedChunk &chunk, const Columns<float> &columns, uint64_t row)
{
    const rp_row_place place = locate(chunk.result_span, row);
    float *out = static_cast<float *>(chunk.result) + place.offset;
#pragma unroll 1
    for (int j = 0; j < int(chunk.result_span.length); j++)
        out[j * place.stride] = columns.at[chunk.pick.columns[j]];
}

template <int N> __device__ Bins kept_bins(Tile<N> &tile, const FusedChunk &chunk, int row)
{
    return {&tile.bins[row][chunk.first_bin], chunk.bin_count, chunk.bin_stride};
}

/* An infinity becomes a number that turns_of can take, and that has the same phase. */
__device__ float bounded(float x)
{
    return isinf(x) ? copysignf(1e37f, x) : x;
}

template <class Team>
__device__ void apply_spectrum(Team team, Bins bins, const FusedChunk &chunk, uint64_t row)
{
#pragma unroll 1
    for (int j = team.lane; j < bins.length; j += Team::SIZE) {
        const Complex<float> y = chunk.spectrum(row, chunk.spectrum_first + j * chunk.spectrum_stride);
        const Complex<float> z = chunk.by_spectrum == RP_KERNEL_DIV
                                     ? bins[j] / y
                                     : bins[j] * (chunk.by_spectrum == RP_KERNEL_MUL ? y : conjugate(y));
        bins[j] = chunk.ending == Ending::LINFIT ? Complex<float>{bounded(z.re), bounded(z.im)} : z;
    }
    __syncwarp();
}

/* Neighbouring threads store neighbouring values: of a row, or of a frame. */
template <int N>
__device__ void store_bins(Tile<N> &tile, const FusedChunk &chunk, uint64_t first_row, int rows)
{
    const int across = chunk.result_span.inner == 1 ? max(Tile<N>::THREADS, 8) : Tile<N>::THREADS;
    for (int row = threadIdx.x / across; row < rows; row += WARP / across) {
        const Bins bins = kept_bins(tile, chunk, row);
        const rp_row_place place = locate(chunk.result_span, first_row + row);
#pragma unroll 1
        for (int j = threadIdx.x % across; j < bins.length; j += across) {
            const uint64_t at = place.offset + j * place.stride;
            const Complex<float> z = bins[j];
            if (chunk.ending == Ending::SPECTRUM)
                static_cast<Complex<float> *>(chunk.result)[at] = z;
            else if (chunk.ending == Ending::PHASE)
                static_cast<float *>(chunk.result)[at] = phase_of(z);
            else
                static_cast<float *>(chunk.result)[at] =
                    chunk.ending == Ending::ABS ? magnitude_of(z) : power_of(z);
        }
    }
}

/* The bound on blocks caps the registers: at 168 for a full share, which just holds it. */
template <int N>
__global__ __launch_bounds__(WARP, Tile<N>::OWN == MOST_POINTS
                                       ? 12
                                       : 16) void fused_kernel(const __grid_constant__ FusedChunk chunk)
{
    __shared__ Tile<N> tile;
    const uint64_t first_row = uint64_t(blockIdx.x) * Tile<N>::ROWS;
    const int rows = int(min(chunk.input_span.count - first_row, uint64_t(Tile<N>::ROWS)));
    const int row = threadIdx.x / Tile<N>::THREADS;

    load_tile(tile, chunk, first_row, rows);
    Share<N> share(tile.samples[row]);
    share.center(chunk.centering, int(chunk.load.slice.count));
    share.apply_window(chunk.window);
    real_fft(share, chunk.zero_dc, tile.bins[row]);
    if (__builtin_expect(chunk.by_spectrum != RP_KERNEL_NONE, false))
        apply_spectrum(share.team, kept_bins(tile, chunk, row), chunk, first_row + min(row, rows - 1));

    if (chunk.ending != Ending::LINFIT && chunk.ending != Ending::PHASEFIT)
        return store_bins(tile, chunk, first_row, rows);
    const Bins bins = kept_bins(tile, chunk, row);
    const Columns<float> columns = chunk.ending == Ending::LINFIT
                                       ? fit_phases(share.team, bins, chunk.linfit)
                                       : phasefit<float>(share.team, bins, chunk.phasefit);
    if (share.team.lane == 0 && row < rows)
        store_columns(chunk, columns, first_row + row);
}

struct Variant {
    uint64_t n, rows;
    void (*kernel)(FusedChunk);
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

FusedChunk describe(const rp_plan &plan, const rp_fusion &fusion, const float *window,
                    const rp_cuda_rows &rows)
{
    FusedChunk chunk = {};
    chunk.input = rows.data;
    chunk.result = rows.spare;
    chunk.input_span = rows.input;
    chunk.result_span = rows.result;
    chunk.load = plan.load;
    chunk.is_plain = is_plain(plan.load, rows);
    chunk.centering = centering_of(fusion);
    chunk.window = window;
    chunk.zero_dc = fusion.rfft->transform.zero_dc;
    chunk.first_bin = int(fusion.bins.first);
    chunk.bin_stride = int(fusion.bins.stride);
    chunk.bin_count = int(fusion.bins.count);
    if (fusion.spectrum) {
        chunk.by_spectrum = fusion.spectrum->kernel;
        chunk.spectrum = {fusion.spectrum->operand, rows};
        chunk.spectrum_first = int(fusion.spectrum_bins.first);
        chunk.spectrum_stride = int(fusion.spectrum_bins.stride);
    }
    chunk.ending = ending_of(fusion);
    if (chunk.ending == Ending::LINFIT)
        chunk.linfit = fusion.fit->linfit;
    if (chunk.ending == Ending::PHASEFIT)
        chunk.phasefit = Phasefit(*fusion.fit);
    chunk.pick = fusion.pick ? fusion.pick->pick : rp_pick{{0, 1, 2, 3, 4, 5}};
    return chunk;
}

} // namespace

bool rp_cuda_fused(const rp_plan *plan, const rp_fusion *fusion, const float *window, rp_cuda_rows *rows,
                   rp_error *error)
{
    const Variant *chosen = variants;
    while (chosen->n < fusion->rfft->transform.n)
        chosen++;
    chosen->kernel<<<rp_divide_up(rows->count, chosen->rows), WARP, 0, rows->stream>>>(
        describe(*plan, *fusion, window, *rows));
    rp_cuda_swap(rows);
    return rp_cuda_launched(error);
}

bool rp_cuda_fused_warm(rp_error *error)
{
    for (const Variant &each : variants)
        if (!rp_cuda_check(cudaFuncSetAttribute(each.kernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                                cudaSharedmemCarveoutMaxShared),
                           "load a kernel", error))
            return false;
    return true;
}
