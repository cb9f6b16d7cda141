/* The fused kernel's real transform: from a row in its team's registers to its bins in the tile. */
#pragma once

#include "kernels/cuda/fused_load.cuh"

/* exp(-2 pi i k / N) for each k, worked out by the compiler. */
template <int N> struct Roots {
    Complex<float> at[N];

    __host__ __device__ constexpr Roots() : at()
    {
        for (int k = 0; k < N; k++)
            at[k] = {sine(k + N / 4), -sine(k)};
    }

  private:
    /* sin(2 pi k / N), by Taylor's series in the first quadrant. */
    __host__ __device__ static constexpr float sine(int k)
    {
        const int folded = k % (N / 2) <= N / 4 ? k % (N / 2) : N / 2 - k % (N / 2);
        const double x = TAU * folded / N;
        double sum = 0, term = x;
        for (int power = 1; power < 20; power += 2) {
            sum += term;
            term *= -x * x / ((power + 1) * (power + 2));
        }
        return float(k % N < N / 2 ? sum : -sum);
    }
};

/* For the roots that differ between threads, and so cannot be part of an instruction. */
static __device__ const Roots<RP_FUSED_LONGEST> root_table;

template <int N> __device__ Complex<float> root(int k)
{
    return root_table.at[k * (RP_FUSED_LONGEST / N)];
}

/* The transform of in[0], in[STRIDE], ..., by decimation in time. It unrolls into code on registers alone. */
template <int N, int STRIDE = 1>
__device__ __forceinline__ void fft(const Complex<float> *in, Complex<float> *out)
{
    if constexpr (N == 1) {
        out[0] = in[0];
    } else {
        fft<N / 2, 2 * STRIDE>(in, out);
        fft<N / 2, 2 * STRIDE>(in + STRIDE, out + N / 2);
        constexpr Roots<2 * N> roots;
#pragma unroll
        for (int k = 0; k < N / 2; k++) {
            const Complex<float> a = out[k], b = out[k + N / 2], w = roots.at[2 * k];
            if (k == 0 || 4 * k == N) {
                const Complex<float> turned = k == 0 ? b : Complex<float>{b.im, -b.re};
                out[k] = a + turned;
                out[k + N / 2] = a - turned;
            } else {
                /* a - wb is 2a - (a + wb), which makes six instructions of eight. */
                out[k] = {fmaf(w.re, b.re, fmaf(-w.im, b.im, a.re)),
                          fmaf(w.re, b.im, fmaf(w.im, b.re, a.im))};
                out[k + N / 2] = {fmaf(2, a.re, -out[k].re), fmaf(2, a.im, -out[k].im)};
            }
        }
    }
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
        fft<THREADS>(across, joined);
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
    fft<Tile<N>::OWN>(share.points, own);
    __syncwarp(); /* the bins overwrite other threads' samples */

    const auto split = [&](int k, Complex<float> low, Complex<float> high, Complex<float> w) {
        split_bins(low, high, w);
        bins[POINTS - k] = high;
        bins[k] = k == 0 && zero_dc ? low * 0.0f : low;
    };
    if constexpr (Tile<N>::THREADS == 1) {
        constexpr Roots<N> roots;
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
