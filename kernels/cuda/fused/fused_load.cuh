/* The fused kernel up to its transform: the input into the tile, each row into registers, dc and window. */
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/cuda/fused/fused_tile.cuh"
#include "kernels/cuda/primitives/samples.cuh"

/* Samples move in fours. */
constexpr int QUAD = 4;

/* Every copy is in flight at once, and takes no register. */
template <int N>
__device__ void copy_plain(Tile<N> &tile, const rp_load &load, const FusedChunk &chunk, uint64_t first_row,
                           int rows)
{
    const unsigned pitch = unsigned(load.length), count = unsigned(load.slice.count);
    const float *samples = static_cast<const float *>(chunk.input) + first_row * pitch + load.slice.first;
    constexpr unsigned ACROSS = N / QUAD < WARP ? N / QUAD : WARP; /* threads on one row */
#pragma unroll
    for (unsigned start = 0; start < N; start += ACROSS * QUAD) {
        const unsigned j = start + threadIdx.x % ACROSS * QUAD;
        const float *from = samples + threadIdx.x / ACROSS * uint64_t(pitch) + j;
#pragma unroll 8
        for (int row = threadIdx.x / ACROSS; row < rows; row += WARP / ACROSS) {
            if (j < count)
                __pipeline_memcpy_async(&tile.samples[row][j], from, sizeof(float4));
            else
                *reinterpret_cast<float4 *>(&tile.samples[row][j]) = {};
            from += WARP / ACROSS * uint64_t(pitch);
        }
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
}

/* Any type, slice and layout. Neighbouring threads take neighbouring samples: of a row, or of a frame. */
template <int N>
__device__ void copy_converted(Tile<N> &tile, const rp_load &load, const FusedChunk &chunk,
                               uint64_t first_row, int rows)
{
    constexpr int ALONG_ROW = N / QUAD < WARP ? N / QUAD : WARP;
    const int across = chunk.input_span.inner == 1 ? ALONG_ROW : Tile<N>::THREADS; /* threads on one row */
    const rp_slice slice = load.slice;
    const int count = int(slice.count);

    for (int row = threadIdx.x / across; row < rows; row += WARP / across) {
        const rp_row_place place = locate(chunk.input_span, first_row + row);
        const uint64_t first = place.offset + slice.first * place.stride,
                       stride = slice.stride * place.stride;
        with_samples(load.type, chunk.input, [&](auto *samples) {
            /* Past the row's end this reads its last sample again, since a branch would hold up the next
             * load. */
            const auto padded = [&](int j) {
                const uint64_t at = first + unsigned(min(j, count - 1)) * stride;
                const float sample = read_sample<float>(samples, at, first, load.rebase);
                return j < count ? sample : 0;
            };
#pragma unroll(sizeof *samples <= sizeof(float) ? 4 : 1)
            for (int j = threadIdx.x % across * QUAD; j < N; j += across * QUAD)
                *reinterpret_cast<float4 *>(&tile.samples[row][j]) = {padded(j), padded(j + 1), padded(j + 2),
                                                                      padded(j + 3)};
        });
    }
}

/* Fills the tile with `rows` rows, padded with zeros. In a chunk's last tile, the threads of the missing rows
 * work on whatever is there, and store nothing. */
template <int N>
__device__ void load_tile(Tile<N> &tile, const rp_load &load, const FusedChunk &chunk, uint64_t first_row,
                          int rows)
{
    if (chunk.is_plain)
        copy_plain(tile, load, chunk, first_row, rows);
    else
        copy_converted(tile, load, chunk, first_row, rows);
    __syncwarp();
}

__device__ inline unsigned multiprocessors()
{
    unsigned count;
    asm("mov.u32 %0, %%nsmid;" : "=r"(count));
    return count;
}

/* A long launch's first blocks would all wait for the memory together, and then all leave it idle. So they
 * start in turn, about as fast as it serves them. */
template <int N> __device__ void stagger(const FusedChunk &chunk)
{
    constexpr unsigned AT_ONCE = 2, TURN_NS = 500, BLOCKS = Tile<N>::BLOCKS;
    const unsigned across = multiprocessors();
    if (Tile<N>::OWN == MOST_POINTS && chunk.is_dense && gridDim.x >= 2 * BLOCKS * across &&
        blockIdx.x > AT_ONCE * across && blockIdx.x < BLOCKS * across)
        __nanosleep((blockIdx.x - AT_ONCE * across) * TURN_NS / across);
}

/* Sends a tile that is half a wave of blocks ahead on its way to L2. */
template <int N> __device__ void prefetch_ahead(const FusedChunk &chunk, uint64_t first_row)
{
    constexpr unsigned ROWS = Tile<N>::ROWS;
    const uint64_t row = first_row + Tile<N>::BLOCKS / 2 * multiprocessors() * ROWS;
    if (chunk.is_dense && threadIdx.x == 0 && row + ROWS <= chunk.input_span.count)
        prefetch_to_l2(static_cast<const float *>(chunk.input) + row * N, ROWS * N * sizeof(float));
}

/* A thread's share of a row, in registers: the pairs lane, lane + THREADS, and so on. */
template <int N> struct Share {
    using Shape = Tile<N>;
    typename Shape::Team team;
    const int first = 2 * team.lane; /* column */
    Complex<float> points[Shape::OWN];

    __device__ explicit Share(const float *row)
    {
        constexpr int ALIGNMENT = Shape::THREADS == 1 ? sizeof(float4) : sizeof(float2);
        const float *own = static_cast<const float *>(__builtin_assume_aligned(row + first, ALIGNMENT));
        each([&](float &x, int offset) { x = own[offset]; });
    }

    /* Calls visit(sample, offset). The offset counts from `first`, which makes it a constant. */
    template <class Visit> __device__ void each(Visit visit)
    {
#pragma unroll
        for (int i = 0; i < Shape::OWN; i++) {
            visit(points[i].re, 2 * Shape::THREADS * i);
            visit(points[i].im, 2 * Shape::THREADS * i + 1);
        }
    }

    __device__ float sum() const
    {
        Complex<float> sums[2] = {points[0], points[1]};
#pragma unroll
        for (int i = 2; i < Shape::OWN; i++)
            sums[i % 2] = sums[i % 2] + points[i];
        return team.sum((sums[0].re + sums[0].im) + (sums[1].re + sums[1].im));
    }

    /* Past `count` columns, the row is padding and stays 0. */
    __device__ void center(Centering centering, int count)
    {
        if (centering == Centering::NONE)
            return;
        const float rough = sum() / float(count);
        each([&](float &x, int) { x -= rough; });
        if (centering == Centering::ROUGH)
            return;

        const int end = count - first;
        Line<float> line(count);
        each([&](float &x, int offset) { line.add(first + offset, offset < end ? x : 0); });
        line.settle(team);
        if (centering == Centering::MEAN)
            line.slope = 0;
        const float shift = line.residual(first, 0);
        each([&](float &x, int offset) { x = offset < end ? x + shift - line.slope * float(offset) : 0; });
    }

    /* The window has N values. */
    __device__ void apply_window(const float *window)
    {
        if (window)
            each([&](float &x, int offset) { x *= __ldg(window + first + offset); });
    }
};
