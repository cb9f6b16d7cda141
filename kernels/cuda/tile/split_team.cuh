/* A team of many blocks, for a long row. A step uses it as it does any Team.
 *
 * Blocks cannot wait for each other, so the step is launched once for each of its sweeps along the row. A
 * launch skips all the other sweeps. Each block records its share of what is reduced after its own sweep, and
 * later launches combine the shares, in an order that the row's length fixes. */
#pragma once

#include "kernels/cuda/tile/layout.cuh"

/* The most that a step reduces, over all its sweeps. median has one for each bit of a double, and
 * two more. */
constexpr int MOST_REDUCTIONS = 66;

/* A thread's way through the step in one launch. */
struct SweepState {
    int wanted;       /* the sweep that this launch runs */
    uint64_t *shares; /* of the next reduction, one for each of the row's blocks */
    int reached = -1; /* the last sweep that the step has come to */
};

class SplitTeam
{
    const Team<> block;
    const int block_number, blocks;
    SweepState &state;

  public:
    const int lane;

    /* A row has no more blocks than a block has threads. */
    __device__ SplitTeam(int block_number, int blocks, SweepState &state)
        : block(LARGEST_BLOCK), block_number(block_number), blocks(blocks), state(state),
          lane(block_number * LARGEST_BLOCK + block.lane)
    {
    }

    __device__ int size() const
    {
        return blocks * LARGEST_BLOCK;
    }

    __device__ bool runs_next_sweep() const
    {
        return ++state.reached == state.wanted;
    }

    /* Only after an earlier launch's sweep is the result the whole row's. That sweep has been skipped, so
     * `value` is still the identity that it began as. */
    template <class T, class Combine> __device__ T reduce(T value, Combine combine) const
    {
        static_assert(sizeof(T) <= sizeof *state.shares);
        T *shares = reinterpret_cast<T *>(state.shares);
        state.shares += blocks;
        if (state.reached > state.wanted)
            return value;
        if (state.reached < state.wanted && block.lane < blocks)
            value = shares[block.lane];
        value = block.reduce(value, combine);
        if (state.reached == state.wanted && block.lane == 0)
            shares[block_number] = value;
        return value;
    }

    template <class T> __device__ bool may_hold(T extreme) const
    {
        return state.reached < state.wanted &&
               reinterpret_cast<T *>(state.shares - blocks)[block_number] == extreme;
    }

    template <class T> __device__ T sum(T value) const
    {
        return reduce(value, [](T a, T b) { return a + b; });
    }

    template <class T> __device__ Complex<T> sum(Complex<T> value) const
    {
        return {sum(value.re), sum(value.im)};
    }
};

/* Whole batches need no test between their columns, so all their loads are in flight at once. */
template <class Visit> __device__ __forceinline__ void each_column(SplitTeam team, int length, Visit visit)
{
    if (!team.runs_next_sweep())
        return;
    int j = team.lane;
#pragma unroll 1
    for (; j + (BATCH_SIZE - 1) * team.size() < length; j += BATCH_SIZE * team.size())
#pragma unroll
        for (int i = 0; i < BATCH_SIZE; i++)
            visit(j + i * team.size());
#pragma unroll 1
    for (; j < length; j += team.size())
        visit(j);
}

template <class Visit>
__device__ __forceinline__ void each_column_rolled(SplitTeam team, int length, Visit visit)
{
    if (!team.runs_next_sweep())
        return;
#pragma unroll 1
    for (int j = team.lane; j < length; j += team.size())
        visit(j);
}
