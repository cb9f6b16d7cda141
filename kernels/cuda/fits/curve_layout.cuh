/* A fit as its kernel gets it. Like the tile kernel, that is built twice: the module has an interpreter, and
 * NVRTC builds another in which RP_LAYOUT, with the model's program, is constant. Both give the same bits. */
#pragma once

extern "C" {
#include "kernels/chain/fits/fit.h"
}

#include "kernels/cuda/primitives/team.cuh"

/* Up to so many, each thread has all of a row's sums and solves for itself. More lie in shared memory. */
constexpr int FEW_PARAMETERS = 8;

constexpr int SAMPLE_INPUTS = RP_FIT_FIRST_OPERAND + RP_MAX_OPERANDS;
constexpr int MOST_COMPILED_INSTRUCTIONS = 768;
constexpr int LARGEST_FIT_BLOCK = 256;

/* Layouts are all ints, so that they can be compared and written out as a list of them. */
struct FitLayout {
    int is_double, model, count, is_poisson, gives_curve, has_origin;
    int length, width;
    int team, threads; /* of a row, and of a block */
    int pieces;        /* the blocks that share a sweep over a long row; otherwise 1 */
    int may_pause;     /* one launch may not be enough */
    int hoisted, instructions, slots;
};

struct FitInputLayout {
    int source; /* an rp_source */
    int is_double;
    int row_pitch, down_pitch, across_pitch;
};

struct FitInput : FitInputLayout {
    const void *values;
    double number;

    __device__ __forceinline__ double at(uint64_t row, unsigned down, unsigned across) const
    {
        if (source == RP_ABSENT || source == RP_NUMBER)
            return number;
        const uint64_t i = row * unsigned(row_pitch) + (down * down_pitch + across * across_pitch);
        return is_double ? __ldg(static_cast<const double *>(values) + i)
                         : double(__ldg(static_cast<const float *>(values) + i));
    }
};

/* The slots that hold the program's results. */
struct FitResults {
    int value, slopes[RP_FIT_MOST_PARAMETERS];
};

struct FitInstructionLayout {
    int opcode, to, from[3], index;
    int high_bits, low_bits; /* of its number */
};

/* What NVRTC is given, as far as the program's last instruction. */
struct CompiledFit {
    FitLayout layout;
    FitInputLayout inputs[SAMPLE_INPUTS];
    FitResults results;
    FitInstructionLayout instructions[MOST_COMPILED_INSTRUCTIONS];
};

/* Most fits are one launch, which starts them. The last two are for rows in pieces. */
enum FitTask { START_FITS, RESUME_FITS, SWEEP_PIECES, DRAW_PIECES };

struct FitLaunch {
    FitLayout layout;
    FitResults results;
    FitTask task;
    int sweeps; /* after so many, a row pauses */
    int limit, free_count;
    unsigned linear;
    uint64_t first, rows; /* of the chunk's */
    double tolerance, x_start, x_step, y_start, y_step;
    double low[RP_FIT_MOST_PARAMETERS], high[RP_FIT_MOST_PARAMETERS];
    FitInput starts[RP_FIT_MOST_PARAMETERS]; /* absent if it is to be guessed */
    FitInput inputs[SAMPLE_INPUTS];
    const rp_fit_instruction *instructions;
    const void *samples;
    void *out;

    /* In the work area. They count rows from `first`. */
    void *paused;   /* each row's progress */
    double *shares; /* each piece's sums */
    double *slots;  /* the interpreter's, unless shared memory holds them */
    unsigned *flag; /* set if any row has paused */
};

#ifdef RP_LAYOUT

constexpr CompiledFit COMPILED = RP_LAYOUT;

__device__ constexpr FitLayout layout_of(const FitLaunch &)
{
    constexpr FitLayout layout = COMPILED.layout;
    return layout;
}

template <int INDEX> __device__ __forceinline__ FitInput input_of(const FitLaunch &launch)
{
    constexpr FitInputLayout layout = COMPILED.inputs[INDEX];
    FitInput input = launch.inputs[INDEX];
    static_cast<FitInputLayout &>(input) = layout;
    return input;
}

#else

__device__ __forceinline__ const FitLayout &layout_of(const FitLaunch &launch)
{
    return launch.layout;
}

template <int INDEX> __device__ __forceinline__ const FitInput &input_of(const FitLaunch &launch)
{
    return launch.inputs[INDEX];
}

#endif
