/* What a step of the general path is built from: a choice of type, and two ways to cover a chunk. */
#pragma once

#include "common/util.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/team.cuh"

/* Calls function<Real>(...) in the rows' precision. */
#define BY_PRECISION(rows, function, ...) \
    ((rows)->is_double ? function<double>(__VA_ARGS__) : function<float>(__VA_ARGS__))

/* Calls function<Value>(...) in the rows' precision, real or complex. */
#define BY_VALUE(rows, is_complex, function, ...)                    \
    (!(is_complex)       ? BY_PRECISION(rows, function, __VA_ARGS__) \
     : (rows)->is_double ? function<Complex<double>>(__VA_ARGS__)    \
                         : function<Complex<float>>(__VA_ARGS__))

constexpr int BLOCK = 256;

template <class Value, class Make>
__global__ void fill_kernel(Value *out, uint64_t count, uint64_t length, Make make)
{
    const uint64_t i = uint64_t(blockIdx.x) * BLOCK + threadIdx.x;
    if (i < count)
        out[i] = make(i / length, int(i % length));
}

/* Replaces the rows by ones of `length` columns, each make(row, j). */
template <class Value, class Make>
bool fill_rows(rp_cuda_rows *rows, uint64_t length, rp_error *error, Make make)
{
    const uint64_t count = rows->count * length;
    rp_cuda_swap(rows);
    fill_kernel<<<rp_divide_up(count, BLOCK), BLOCK, 0, rows->stream>>>(static_cast<Value *>(rows->data),
                                                                        count, length, make);
    return rp_cuda_launched(error);
}

/* The rows as a kernel sees them. */
template <class Value> struct Matrix {
    Value *data;
    int length;

    Matrix(void *rows, uint64_t columns) : data(static_cast<Value *>(rows)), length(int(columns))
    {
    }

    __device__ Row<Value> operator[](uint64_t row) const
    {
        return {data + row * length, length};
    }
};

template <int SIZE> constexpr int TEAM_BLOCK = SIZE > WARP ? SIZE : 4 * WARP;

template <int SIZE, class Work>
__global__ __launch_bounds__(TEAM_BLOCK<SIZE>) void team_kernel(uint64_t count, Work work)
{
    const uint64_t row = (uint64_t(blockIdx.x) * TEAM_BLOCK<SIZE> + threadIdx.x) / SIZE;
    if (row < count)
        work(Team<SIZE>(), row);
}

template <int SIZE, class Work> void launch_teams(const rp_cuda_rows *rows, Work work)
{
    const uint64_t blocks = rp_divide_up(rows->count * SIZE, TEAM_BLOCK<SIZE>);
    team_kernel<SIZE><<<blocks, TEAM_BLOCK<SIZE>, 0, rows->stream>>>(rows->count, work);
}

/* Calls work(team, row) for each row. The team is a thread, a warp or a block, by the rows' length alone, so
 * a row's bits do not depend on its chunk. */
template <class Work> bool each_row(const rp_cuda_rows *rows, uint64_t length, rp_error *error, Work work)
{
    if (length <= 16)
        launch_teams<1>(rows, work);
    else if (length <= 1024)
        launch_teams<WARP>(rows, work);
    else
        launch_teams<512>(rows, work);
    return rp_cuda_launched(error);
}
