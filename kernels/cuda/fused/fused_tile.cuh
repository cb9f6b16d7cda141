/* How the fused kernel shares out rows of N samples, and what it is told about its chunks. */
#pragma once

#include "kernels/cuda/base/kernels.h"
#include "kernels/cuda/primitives/line_fit.cuh"
#include "kernels/cuda/primitives/operand.cuh"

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

    /* On one multiprocessor. It caps the registers: at 168 for a full share, which just holds it. */
    static constexpr int BLOCKS = OWN == MOST_POINTS ? 12 : 16;

    using Team = ::Team<THREADS>;

    union alignas(16) {
        float samples[ROWS][SAMPLE_PITCH];
        Complex<float> bins[ROWS][BIN_PITCH];
        float columns[ROWS * RP_PHASEFIT_COLUMNS];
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
    Operand spectrum;
    int tile_rows;
    bool is_plain; /* float32 rows that can be copied as they are, 16 bytes at a time */
    bool is_dense; /* and they have N samples each, with none between them */
};

/* What the chunks of a launch have in common. */
struct FusedPlan {
    rp_load load;
    Centering centering;
    const float *window;
    bool zero_dc;
    int first_bin, bin_stride, bin_count;

    rp_kernel by_spectrum;               /* mul, mulconj, div or none */
    int spectrum_first, spectrum_stride; /* the operand's columns that meet the kept bins */

    Ending ending;
    rp_linfit linfit;
    Phasefit phasefit;
    uint8_t picked[RP_FUSED_MOST_COLUMNS]; /* a fit's columns, in the result's order */
};

/* Block (x, y) takes tile x of chunk y. */
struct FusedBatch {
    FusedPlan plan;
    FusedChunk chunks[RP_CUDA_BATCH];
};
