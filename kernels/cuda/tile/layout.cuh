/* A segment as the tile kernel gets it.
 *
 * The kernel is built twice from one source. The module has an interpreter, which reads everything from its
 * arguments. For a segment that has had much work, NVRTC builds another in which the layout, RP_LAYOUT, is
 * constant, so that the choosing and most of the counting fold away. Neither contracts or reorders
 * arithmetic, so both give the same bits. */
#pragma once

extern "C" {
#include "common/span.h"
#include "kernels/cuda/base/codes.h"
#include "kernels/cuda/tile/recurrence.h"
}

#include "kernels/cuda/primitives/line_fit.cuh"
#include "kernels/cuda/primitives/operand.cuh"

constexpr int LARGEST_BLOCK = 512;

/* The samples that a thread has in its registers at once. With this many, the interpreter's choosing of the
 * next step costs little beside running it. */
constexpr int BATCH_SIZE = 8;

/* A layout is all ints, so that it can be compared and written out as a list of them. */
struct StepLayout {
    int code;
    int length, out_length;
    int is_complex, out_complex;
    int run_begin; /* where the run of steps by element begins that ends at this step; -1 within a run */
    OperandLayout operand, weights;
    union {
        int words[4];
        int shift, bin_size, detrend_order, interpolation, refines;
        struct {
            int size, gives_residual;
        } median;
        struct {
            int first, stride, count;
        } slice;
        struct {
            int first, last; /* as in rp_burst */
        } band;
        struct {
            int n, is_inverse, zero_dc;
        } transform;
        struct {
            int radix, span, reads_gaps, writes_gaps;
        } pass;
        struct {
            int sections, padding, is_backward;
        } filter;
        struct {
            int samples, taps;
        } convolution;
        struct {
            int size, order;
        } smoothing;
        struct {
            int first, count; /* among the layout's opcodes */
        } map;
    };
};

struct SegmentLayout {
    int is_double;

    /* The load, as in rp_load. */
    int type, sample_bytes, source_length, slice_first, slice_stride, rebase;
    int tap_count, origin, nearest; /* of a stencil */
    int from_frames, to_frames;     /* the rows do not lie end to end */
    int totals;

    /* A block takes a run of tiles in turn, and one piece of their columns. Only a segment with no buffers
     * has more than one piece. */
    int team_log2, rows_log2, piece, pieces;
    int is_flat;                              /* the chunk is one row, of any length */
    int row_pitch, spare_offset, sums_offset; /* of a row in shared memory, in bytes */
    int loads_across, stores_across; /* neighbouring threads take neighbouring rows, as frames have them */
    int prefetches;

    int step_count;
};

/* A segment with more than these stays with the interpreter. */
struct Opcodes {
    int count, at[64];
};

struct Layout {
    SegmentLayout segment;
    StepLayout steps[RP_CUDA_MOST_INSTRUCTIONS + 1];
    Opcodes opcodes; /* of its maps, whose numbers stay in their tables */
};

struct Step : StepLayout {
    const void *values; /* its operand's */
    const void *table;
    union {
        Complex<double> number;
        Coordinates coordinates; /* of its input */
        struct {
            rp_linfit line;
            const void *weights;
        } linfit;
        struct {
            double flat, dark; /* where they are numbers */
            const void *darks;
        } absorb;
        struct {
            Coordinates across, down;
            unsigned height; /* 0 unless its rows are a plane's */
        } axes;              /* of map */
        void *kept;          /* of convolve */
        Phasefit phasefit;
        struct {
            void *kept;
            double width, gap;
            Coordinates coordinates;
        } burst;
        struct {
            double low, high, spacing, knots_per_unit;
            int last;
        } lut;
    };

    __device__ Operand the_operand() const
    {
        return {operand, values, number};
    }
};

/* As rp_cuda_place. */
struct Place {
    rp_span items;
    unsigned lines, pitch, stride;
};

struct Segment {
    SegmentLayout layout;
    char *source, *destination; /* under total, the latter has a row of sums for each run of tiles */
    const void *taps;
    const void
        *operands[RP_MAX_OPERANDS]; /* the values of those that its maps name, by their index in the plan */
    Place from, to;
    uint64_t items_before; /* of the halo, which lie end to end ahead of `from` */
    uint64_t rows;         /* all that there are */
    uint64_t first, count; /* those to compute */
    uint64_t skipped;      /* those at the start that have no place in `to` */
    uint64_t chunk_first;  /* in the whole array */
    int tiles_each, flat_length;
    Step steps[RP_CUDA_MOST_INSTRUCTIONS +
               1]; /* the one after the last has the result's shape as its input's */
};

static_assert(sizeof(Segment) <= 4096, "a kernel's arguments may take 4 KiB");

/* In a compiled kernel a step's number is a type, and in the interpreter an int. */
template <int VALUE> struct Constant {
    __device__ constexpr operator int() const
    {
        return VALUE;
    }
};

#ifdef RP_LAYOUT

constexpr Layout LAYOUT = RP_LAYOUT;

__device__ constexpr SegmentLayout layout_of(const Segment &)
{
    constexpr SegmentLayout layout = LAYOUT.segment;
    return layout;
}

template <int AT> __device__ __forceinline__ Step step_at(const Segment &segment, Constant<AT>)
{
    constexpr StepLayout layout = LAYOUT.steps[AT];
    Step step = segment.steps[AT];
    static_cast<StepLayout &>(step) = layout;
    return step;
}

#define STEP_FIELD(segment, at, field) Constant<LAYOUT.steps[decltype(at)()].field>()
#define STEP_COUNT(segment) Constant<LAYOUT.segment.step_count>()

template <int BEGIN, int END, class Visit>
__device__ __forceinline__ void each_step(Constant<BEGIN> at, Constant<END> end, Visit visit)
{
    if constexpr (BEGIN >= 0 && BEGIN < END) {
        visit(at);
        each_step(Constant<BEGIN + 1>(), end, visit);
    }
}

template <int AT> __device__ Constant<AT + 1> after(Constant<AT>)
{
    return {};
}

/* Copying long functions into a kernel that has many would take the compiler a minute. */
constexpr bool IS_SHORT = LAYOUT.segment.step_count <= 12 && LAYOUT.opcodes.count <= 16;

/* These two spare the compiler the others. */
__device__ constexpr bool may_use_opcode(rp_opcode opcode)
{
    constexpr Opcodes opcodes = LAYOUT.opcodes;
    for (int at = 0; at < opcodes.count; at++)
        if (opcodes.at[at] == opcode)
            return true;
    return false;
}

__device__ constexpr bool may_use_radix(int radix)
{
    constexpr Layout layout = LAYOUT;
    for (const StepLayout &step : layout.steps)
        if (step.code == RP_CUDA_PASS && step.words[0] == radix)
            return true;
    return false;
}

__device__ __forceinline__ rp_opcode opcode_at(const Step &step, const rp_map *, int at)
{
    constexpr Opcodes opcodes = LAYOUT.opcodes;
    return rp_opcode(opcodes.at[step.map.first + at]);
}

#else

__device__ inline const SegmentLayout &layout_of(const Segment &segment)
{
    return segment.layout;
}

__device__ inline const Step &step_at(const Segment &segment, int at)
{
    return segment.steps[at];
}

#define STEP_FIELD(segment, at, field) (segment).steps[at].field
#define STEP_COUNT(segment) (segment).layout.step_count

template <class Visit> __device__ __forceinline__ void each_step(int begin, int end, Visit visit)
{
#pragma unroll 1
    for (int at = begin; at < end; at++)
        visit(at);
}

__device__ inline int after(int at)
{
    return at + 1;
}

constexpr bool IS_SHORT = false;

__device__ constexpr bool may_use_opcode(rp_opcode)
{
    return true;
}

__device__ constexpr bool may_use_radix(int)
{
    return true;
}

__device__ inline rp_opcode opcode_at(const Step &, const rp_map *map, int at)
{
    return map->formula.instructions[at].opcode;
}

#endif
