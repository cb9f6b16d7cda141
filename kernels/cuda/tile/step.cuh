/* What a step of the tile kernel is written with. A step is one function, declared by the macro for its
 * scope, in a file of steps/. It then fuses with every other. */
#pragma once

#include "kernels/cuda/tile/layout.cuh"

/* Samples of one row, in a thread's registers. A real one's imaginary part is 0. */
template <class Real> struct Batch {
    static constexpr int SIZE = BATCH_SIZE;
    Complex<Real> at[SIZE];
    int first, stride, end; /* its columns, as far as the row has them */
    uint64_t row;           /* in the chunk */
    const Segment *segment;

    /* Past the end this repeats the last, since a branch would hold up the next load. */
    __device__ unsigned column(int i) const
    {
        return min(first + i * stride, end - 1);
    }

    /* Calls visit(sample, column) for each. */
    template <class Visit> __device__ __forceinline__ void each(Visit visit)
    {
#pragma unroll
        for (int i = 0; i < SIZE; i++)
            visit(at[i], column(i));
    }

    /* The same for those that the row has. */
    template <class Visit> __device__ __forceinline__ void each_within(Visit visit)
    {
#pragma unroll
        for (int i = 0; i < SIZE; i++)
            if (first + i * stride < end)
                visit(at[i], unsigned(first + i * stride));
    }

    /* Replaces each sample z by the real function(z). */
    template <class Function> __device__ __forceinline__ void to_real(Function function)
    {
        each([&](Complex<Real> &z, unsigned) { z = {function(z), 0}; });
    }
};

/* A row, and where its step's output goes: in a tile, or for a long row in the GPU's memory. A step may
 * overwrite its input. */
template <class RealType, bool IS_IN_TILE, class TeamType = Team<>> struct Buffers {
    using Real = RealType;
    static constexpr bool IN_TILE = IS_IN_TILE;
    /* A tile's rows are short enough to add up in their own precision, which most GPUs do far quicker. */
    using Sum = std::conditional_t<IN_TILE, Real, double>;

    TeamType team;
    void *data, *spare;
    uint64_t row;           /* in the chunk */
    int begin, end;         /* the columns that this team makes; a step by column shares a long row out */
    const Segment *segment; /* of a row in a tile */

    /* A recurrence takes a long row's pieces twice. First it only surveys the state that each leaves from
     * rest. Then it makes their columns, from the state that the earlier ones leave together. */
    rp_cuda_piece_states *survey = nullptr;
    Row<rp_cuda_piece_states> earlier_pieces = {};

    __device__ bool ends_row(const Step &step) const
    {
        return IN_TILE || end >= step.out_length;
    }

    template <class Value> __device__ Row<Value> in(const Step &step) const
    {
        return {static_cast<Value *>(data), step.length};
    }

    template <class Value> __device__ Value *out() const
    {
        return static_cast<Value *>(spare);
    }

    /* Calls visit(j) for this thread's share of `count` columns. */
    template <class Visit> __device__ void each(int count, Visit visit) const
    {
        if constexpr (IN_TILE)
            each_column(team, count, visit);
        else
            each_column(team, min(count, end) - begin, [&](int j) { visit(begin + j); });
    }

    /* The same for a long visit, of which the kernel should hold only one copy. */
    template <class Visit> __device__ void each_rolled(int count, Visit visit) const
    {
#pragma unroll 1
        for (int j = begin + team.lane; j < (IN_TILE ? count : min(count, end)); j += team.size())
            visit(j);
    }

    /* Sets each column of the output to make(j). */
    template <class Make> __device__ void fill(const Step &step, Make make) const
    {
        each(step.out_length, [&](int j) { out<decltype(make(0))>()[j] = make(j); });
    }

    /* Sets a column of the output to a value that the whole team has. */
    template <class Value> __device__ void put(Value value, int column = 0) const
    {
        if (team.lane == 0)
            out<Value>()[column] = value;
    }

    /* Calls visit(row), with the input as real values or as complex ones. */
    template <class Visit> __device__ void with_input(const Step &step, Visit visit) const
    {
        if (step.is_complex)
            visit(in<Complex<Real>>(step));
        else
            visit(in<Real>(step));
    }
};

/* A mean that was added up in the row's own precision is rough, and what is left of it takes a
 * second sweep. */
template <class Real> constexpr bool HAS_ROUGH_LONG_MEAN = sizeof(Real) == sizeof(double);

/* That rest, which is otherwise 0. */
template <class Buffers, class Real, class Sum>
__device__ Sum rest_of_mean(const Buffers &row, Row<Real> x, Sum rough)
{
    if constexpr (Buffers::IN_TILE || HAS_ROUGH_LONG_MEAN<Real>)
        return sum_columns(row.team, x.length, [&](int j) { return x[j] - rough; }) / Sum(x.length);
    else
        return 0;
}

template <auto FUNCTION, class... Arguments> __device__ __noinline__ auto call(Arguments... arguments)
{
    return FUNCTION(arguments...);
}

/* For a long function. Only a short compiled kernel holds a copy of it for each sample of a batch. */
template <auto FUNCTION, class... Arguments> __device__ __forceinline__ auto call_long(Arguments... arguments)
{
    if constexpr (IS_SHORT)
        return FUNCTION(arguments...);
    else
        return call<FUNCTION>(arguments...);
}

/* The build fails for a code that keeps this. */
template <int CODE> struct Declared {
    static constexpr int SCOPE = 0;
};

#define DECLARE(code, scope)                \
    template <> struct Declared<code> {     \
        static constexpr int SCOPE = scope; \
    }

#define BY_ELEMENT(code)                                                                   \
    DECLARE(code, RP_CUDA_BY_ELEMENT);                                                     \
    template <class Real>                                                                  \
    __device__ __forceinline__ void run(Constant<code>, [[maybe_unused]] const Step &step, \
                                        Batch<Real> &batch)

#define ON_BUFFERS(code, scope)         \
    DECLARE(code, scope);               \
    template <class Real, bool IN_TILE> \
    __device__ __forceinline__ void run(Constant<code>, const Step &step, Buffers<Real, IN_TILE> &row)

#define BY_COLUMN(code) ON_BUFFERS(code, RP_CUDA_BY_COLUMN)
#define BY_ROW(code) ON_BUFFERS(code, RP_CUDA_BY_ROW)
#define RECURRENCE(code) ON_BUFFERS(code, RP_CUDA_RECURRENCE)

/* A step that a SplitTeam can run. It leaves its input alone, and reaches the columns only in sweeps: calls
 * of each_column or each_column_rolled, of which it makes `sweep_count` on a long row. It reduces only what
 * the last sweep found. */
#define REDUCTION(code, sweep_count)                                                                   \
    template <> struct Declared<code> {                                                                \
        static constexpr int SCOPE = RP_CUDA_REDUCTION;                                                \
        template <class Real> __host__ __device__ static int sweeps([[maybe_unused]] const Step &step) \
        {                                                                                              \
            return sweep_count;                                                                        \
        }                                                                                              \
    };                                                                                                 \
    template <class Real, bool IN_TILE, class TeamType>                                                \
    __device__ __forceinline__ void run(Constant<code>, const Step &step,                              \
                                        Buffers<Real, IN_TILE, TeamType> &row)
