/* The threads that share a row. Thread `lane` takes columns lane, lane + SIZE, and so on.
 *
 * A team is part of a warp or all of a block. Every thread of that warp or block must make the same calls.
 * Sums are taken in a fixed order, so they give the same bits on every thread and in every run. */
#pragma once

#include "kernels/cuda/arithmetic.cuh"

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = ~0u;

template <class Value> struct Row {
    Value *data;
    int length;
    int stride = 1;

    __device__ Value &operator[](int j) const
    {
        return data[j * stride];
    }
};

template <int THREADS> struct Team {
    static constexpr int SIZE = THREADS;
    const int lane = threadIdx.x % SIZE;

    __device__ void sync() const
    {
        if constexpr (SIZE > WARP)
            __syncthreads();
        else if constexpr (SIZE > 1)
            __syncwarp();
    }

    template <class T, class Combine> __device__ T reduce(T value, Combine combine) const
    {
        for (int distance = 1; distance < WIDTH; distance *= 2)
            value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
        if constexpr (SIZE > WARP)
            return Team<WARPS>().reduce(from_each_warp(value)[lane % WARPS], combine);
        else
            return value;
    }

    template <class T> __device__ T sum(T value) const
    {
        return reduce(value, [](T a, T b) { return a + b; });
    }

    template <class T> __device__ Complex<T> sum(Complex<T> value) const
    {
        return {sum(value.re), sum(value.im)};
    }

    /* The value of the column before this thread's. `carry` hands it from one round of columns to the next.
     */
    template <class T> __device__ T previous(T value, T &carry) const
    {
        T first = carry, before = value;
        if constexpr (SIZE > 1)
            before = __shfl_up_sync(WHOLE_WARP, value, 1, WIDTH);
        if constexpr (SIZE > WARP) {
            const T *lasts = from_each_warp(value);
            first = lane < WARP ? carry : lasts[lane / WARP - 1];
            carry = lasts[WARPS - 1];
        } else {
            carry = from_last_lane(value);
        }
        return lane % WIDTH ? before : first;
    }

    /* The sum of the columns up to and including this thread's, with `carry` as above. */
    template <class T> __device__ T running_sum(T value, T &carry) const
    {
        for (int distance = 1; distance < WIDTH; distance *= 2) {
            const T before = __shfl_up_sync(WHOLE_WARP, value, distance, WIDTH);
            value += lane % WIDTH >= distance ? before : T(0);
        }
        if constexpr (SIZE > WARP) {
            const T start = carry;
            const T ends = Team<WARPS>().running_sum(from_each_warp(value)[lane % WARPS], carry);
            const T before = __shfl_sync(WHOLE_WARP, ends, lane / WARP - 1, WARPS);
            return value + (lane < WARP ? start : before);
        } else {
            value += carry;
            carry = from_last_lane(value);
            return value;
        }
    }

  private:
    static constexpr int WIDTH = SIZE < WARP ? SIZE : WARP;
    static constexpr int WARPS = SIZE / WIDTH;

    template <class T> __device__ T from_last_lane(T value) const
    {
        return SIZE > 1 ? __shfl_sync(WHOLE_WARP, value, WIDTH - 1, WIDTH) : value;
    }

    /* What the last lane of each warp holds. It lasts until the team's next call. */
    template <class T> __device__ const T *from_each_warp(T value) const
    {
        __shared__ T values[WARPS];
        __syncthreads();
        if (lane % WARP == WARP - 1)
            values[lane / WARP] = value;
        __syncthreads();
        return values;
    }
};

/* Calls visit(j) for this thread's columns. */
template <class Team, class Visit> __device__ void each_column(Team team, int length, Visit visit)
{
#pragma unroll 4
    for (int j = team.lane; j < length; j += Team::SIZE)
        visit(j);
}

/* The sum of term(j) over the row. */
template <class Team, class Term> __device__ auto sum_columns(Team team, int length, Term term)
{
    decltype(term(0)) sum = {};
    each_column(team, length, [&](int j) { sum = sum + term(j); });
    return team.sum(sum);
}
