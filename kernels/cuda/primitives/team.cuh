/* The threads that share a row. Thread `lane` takes columns lane, lane + size, and so on.
 *
 * A team is a power of two of threads: part of a warp, or several warps. Every thread of the warp or block
 * must make the same calls. Sums are taken in a fixed order, so they give the same bits on every thread and
 * in every run. */
#pragma once

#include "kernels/cuda/primitives/arithmetic.cuh"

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

/* For Team::reduce: of two values, and of two indices. */
struct Larger {
    template <class Real> __device__ Real operator()(Real a, Real b) const
    {
        return larger(a, b);
    }
};

struct Earlier {
    __device__ int operator()(int a, int b) const
    {
        return min(a, b);
    }
};

constexpr int ANY_SIZE = 0;

/* A size that is known to the compiler is at most a warp's. */
template <int SIZE = ANY_SIZE> class Team
{
    const int threads;

  public:
    const int lane;

    __device__ explicit Team(int size = SIZE) : threads(size), lane(threadIdx.x & (size - 1))
    {
    }

    __device__ int size() const
    {
        return SIZE == ANY_SIZE ? threads : SIZE;
    }

    __device__ void sync() const
    {
        if (size() > WARP)
            __syncthreads();
        else if (SIZE != 1)
            __syncwarp();
    }

    template <class T, class Combine> __device__ T reduce(T value, Combine combine) const
    {
        value = reduce_among(width(), value, combine);
        return size() > WARP ? reduce_among(warps(), from_each_warp(value)[lane & (warps() - 1)], combine)
                             : value;
    }

    template <class T> __device__ T sum(T value) const
    {
        return reduce(value, [](T a, T b) { return a + b; });
    }

    template <class T> __device__ Complex<T> sum(Complex<T> value) const
    {
        return {sum(value.re), sum(value.im)};
    }

    /* False if none of this block's columns gave the extreme that was last reduced. */
    template <class T> __device__ bool may_hold(T) const
    {
        return true;
    }

    /* The value of the column before this thread's. `carry` hands it from one round of columns to
     * the next. */
    template <class T> __device__ T previous(T value, T &carry) const
    {
        T first = carry;
        const T before = SIZE == 1 ? value : __shfl_up_sync(WHOLE_WARP, value, 1, width());
        if (size() > WARP) {
            const T *lasts = from_each_warp(value);
            first = lane < WARP ? carry : lasts[lane / WARP - 1];
            carry = lasts[warps() - 1];
        } else {
            carry = from_last_lane(value);
        }
        return lane & (width() - 1) ? before : first;
    }

    /* The sum of the columns up to and including this thread's, with `carry` as above. */
    template <class T> __device__ T running_sum(T value, T &carry) const
    {
        value = scan_among(width(), value);
        if (size() <= WARP) {
            value += carry;
            carry = from_last_lane(value);
            return value;
        }
        const T start = carry,
                ends = start + scan_among(warps(), from_each_warp(value)[lane & (warps() - 1)]);
        const T before = __shfl_sync(WHOLE_WARP, ends, lane / WARP - 1, warps());
        carry = __shfl_sync(WHOLE_WARP, ends, warps() - 1, warps());
        return value + (lane < WARP ? start : before);
    }

    /* The same for any linear recurrence: the state before this thread's run of columns. `own` is the state
     * that its run leaves from rest, and advance(state, n) takes a state past n runs of zeros. */
    template <class State, class Advance>
    __device__ State state_before(State own, State &carry, Advance advance) const
    {
        const auto scan = [&](State state, int lanes, int runs_each) {
#pragma unroll(IS_COMPILED ? 5 : 1)
            for (int distance = 1; distance < lanes; distance *= 2) {
                const State before =
                    state.map([&](auto x) { return __shfl_up_sync(WHOLE_WARP, x, distance, lanes); });
                if ((lane & (lanes - 1)) >= distance)
                    state = state + advance(before, distance * runs_each);
            }
            return state;
        };
        const int in_warp = lane & (width() - 1);
        State start = carry, ends = scan(own, width(), 1);
        const State before = ends.map([&](auto x) { return __shfl_up_sync(WHOLE_WARP, x, 1, width()); });
        if (size() > WARP) {
            ends = scan(ends.map([&](auto x) { return from_each_warp(x)[lane & (warps() - 1)]; }), warps(),
                        WARP);
            const State earlier =
                ends.map([&](auto x) { return __shfl_sync(WHOLE_WARP, x, lane / WARP - 1, warps()); });
            if (lane >= WARP)
                start = earlier + advance(carry, lane - in_warp);
        }
        carry = ends.map([&](auto x) { return from_last_lane(x); }) + advance(carry, size());
        return in_warp ? before + advance(start, in_warp) : start;
    }

  private:
    __device__ int width() const
    {
        return min(size(), WARP);
    }

    __device__ int warps() const
    {
        return size() / WARP;
    }

    template <class T, class Combine> __device__ static T reduce_among(int lanes, T value, Combine combine)
    {
#pragma unroll(SIZE == ANY_SIZE && !IS_COMPILED ? 1 : 5)
        for (int distance = 1; distance < lanes; distance *= 2)
            value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, distance));
        return value;
    }

    template <class T> __device__ T scan_among(int lanes, T value) const
    {
#pragma unroll(SIZE == ANY_SIZE && !IS_COMPILED ? 1 : 5)
        for (int distance = 1; distance < lanes; distance *= 2) {
            const T before = __shfl_up_sync(WHOLE_WARP, value, distance, lanes);
            value += (lane & (lanes - 1)) >= distance ? before : T(0);
        }
        return value;
    }

    template <class T> __device__ T from_last_lane(T value) const
    {
        return SIZE == 1 ? value : __shfl_sync(WHOLE_WARP, value, width() - 1, width());
    }

    /* What the last lane of each of the team's warps holds. It lasts until the team's next call. */
    template <class T> __device__ const T *from_each_warp(T value) const
    {
        __shared__ T values[WARP];
        __syncthreads();
        if (lane % WARP == WARP - 1)
            values[threadIdx.x / WARP] = value;
        __syncthreads();
        return &values[(threadIdx.x - lane) / WARP];
    }
};

/* Calls visit(j) for this thread's columns. */
template <class Team, class Visit> __device__ void each_column(Team team, int length, Visit visit)
{
    if constexpr (IS_COMPILED) { /* whose count of rounds is then a constant */
#pragma unroll 24
        for (int start = 0; start < length; start += team.size())
            if (start + team.lane < length)
                visit(start + team.lane);
    } else {
#pragma unroll 4
        for (int j = team.lane; j < length; j += team.size())
            visit(j);
    }
}

/* The same for a long visit, of which the kernel should hold only one copy. */
template <class Team, class Visit>
__device__ __forceinline__ void each_column_rolled(Team team, int length, Visit visit)
{
#pragma unroll 1
    for (int j = team.lane; j < length; j += team.size())
        visit(j);
}

/* The sum of term(j) over the row. */
template <class Team, class Term> __device__ auto sum_columns(Team team, int length, Term term)
{
    decltype(term(0)) sum = {};
    each_column(team, length, [&](int j) { sum = sum + term(j); });
    return team.sum(sum);
}
