/* How the fused kernel shares out rows of N samples, and what it is told about a chunk. */
#pragma once

#include "kernels/cuda/fit.cuh"
#include "kernels/cuda/operand.cuh"

/* In one thread's registers. With half as many, a row of 128 needs two threads and takes a fifth longer. */
constexpr int MOST_POINTS = 64;

/* A block is one warp, which takes a tile of rows through shared memory and waits for no other. */
template <int N> struct Tile {
    static constexpr int POINTS = N / 2; /* a row's samples, in pairs */
    static constexpr int OWN =
        POINTS < MOST_POINTS ? POINTS : MOST_POINTS; /* points in a thread's registers */
    static constexpr int THREADS = POINTS / OWN;     /* to a row */
    static constexpr int ROWS = WARP / THREADS;

    /* Rows are padded so that a warp's accesses fall in different banks. Samples move 16 bytes at a time, and
     * bins 8. */
    static constexpr int SAMPLE_PITCH = N + (THREADS > 1 ? 2 * THREADS : 4);
    static constexpr int BIN_PITCH = POINTS + THREADS;

    using Team = ::Team<THREADS>;

    union alignas(16) {
        float samples[ROWS][SAMPLE_PITCH];
        Complex<float> bins[ROWS][BIN_PITCH];
    };
};

enum class Centering {
    NONE,
    ROUGH, /* one pass is enough, since what is left of the mean lands in bin 0 alone, which is then zeroed */
    MEAN,
    LINE,
};

enum class Ending { SPECTRUM, PHASE, ABS, POWER, LINFIT, PHASEFIT };

struct FusedChunk {
    const void *input;
    void *result;
    rp_span input_span, result_span;

    rp_load load;
    bool is_plain; /* float32 rows that can be copied as they are, 16 bytes at a time */
    Centering centering;
    const float *window;
    bool zero_dc;
    int first_bin, bin_stride, bin_count;

    rp_kernel by_spectrum; /* mul, mulconj, div or none */
    Operand<Complex<float>> spectrum;
    int spectrum_first, spectrum_stride; /* its columns that meet the kept bins */

    Ending ending;
    rp_linfit linfit;
    Phasefit phasefit;
    rp_pick pick; /* a fit's columns, in the result's order */
};
