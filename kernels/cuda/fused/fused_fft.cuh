/* The fused kernel's real transform: from a row in its team's registers to its bins in the tile. */
#pragma once

#include "kernels/cuda/fused/fused_load.cuh"
#include "kernels/cuda/primitives/dft.cuh"

/* For the roots that differ between threads, and so cannot be part of an instruction. */
static __device__ const Roots<float, RP_FUSED_LONGEST> root_table;

template <int N> __device__ Complex<float> root(int k)
{
    return root_table.at[k * (RP_FUSED_LONGEST / N)];
}

/* Joins the transforms of a team's shares into that of the row, by transforms across the team. */
template <int N>
__device__ void join_shares(typename Tile<N>::Team team, const Complex<float> *own, Complex<float> *bins)
{
    constexpr int OWN = Tile<N>::OWN, THREADS = Tile<N>::THREADS;
    /* The exclusive or spreads the team over the banks. */
#pragma unroll
    for (int k = 0; k < OWN; k++)
        bins[team.lane * OWN + (k ^ team.lane)] = own[k];
    team.sync();

#pragma unroll 2
    for (int start = 0; start < OWN; start += THREADS) {
        const int k = start + team.lane;
        Complex<float> across[THREADS], joined[THREADS];
        across[0] = bins[k];
#pragma unroll
        for (int lane = 1; lane < THREADS; lane++)
            across[lane] = bins[lane * OWN + (k ^ lane)] * root<N / 2>(lane * k);
        dft<THREADS>(across, joined);
        team.sync();
#pragma unroll
        for (int i = 0; i < THREADS; i++)
            bins[i * OWN + k] = joined[i];
    }
    team.sync();
}

/* Leaves the N / 2 + 1 bins of the real row. */
template <int N> __device__ void real_fft(const Share<N> &share, bool zero_dc, Complex<float> *bins)
{
    constexpr int POINTS = Tile<N>::POINTS;
    Complex<float> own[Tile<N>::OWN];
    dft<Tile<N>::OWN>(share.points, own);
    __syncwarp(); /* the bins overwrite other threads' samples */

    const auto split = [&](int k, Complex<float> low, Complex<float> high, Complex<float> w) {
        split_bins(low, high, w);
        bins[POINTS - k] = high;
        bins[k] = k == 0 && zero_dc ? low * 0.0f : low;
    };
    if constexpr (Tile<N>::THREADS == 1) {
        constexpr Roots<float, N> roots;
#pragma unroll
        for (int k = 0; k <= POINTS / 2; k++)
            split(k, own[k], own[(POINTS - k) % POINTS], roots.at[k]);
    } else {
        join_shares<N>(share.team, own, bins);
        each_column(share.team, POINTS / 2 + 1,
                    [&](int k) { split(k, bins[k], bins[unsigned(POINTS - k) % POINTS], root<N>(k)); });
    }
    __syncwarp();
}
