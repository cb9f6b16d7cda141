/* What a step of the general path is built from: a choice of type, and two ways to cover a chunk. */
#pragma once

#include "common/util.h"
#include "kernels/cuda/operand.cuh"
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

template <class Value, class Make>
__global__ void fill_kernel(Matrix<Value> out, uint64_t samples, const __grid_constant__ Make make)
{
    const uint64_t i = uint64_t(blockIdx.x) * BLOCK + threadIdx.x;
    if (i < samples)
        out.data[i] = make(i / unsigned(out.length), int(i % unsigned(out.length)));
}

/* Sets each sample of `count` rows to make(row, j). */
template <class Value, class Make>
bool fill(Matrix<Value> out, uint64_t count, cudaStream_t stream, rp_error *error, Make make)
{
    const uint64_t samples = count * out.length;
    fill_kernel<<<rp_divide_up(samples, BLOCK), BLOCK, 0, stream>>>(out, samples, make);
    return rp_cuda_launched(error);
}

/* Replaces the rows by ones of `length` columns, each make(row, j). */
template <class Value, class Make>
bool fill_rows(rp_cuda_rows *rows, uint64_t length, rp_error *error, Make make)
{
    rp_cuda_swap(rows);
    return fill(Matrix<Value>(rows->data, length), rows->count, rows->stream, error, make);
}

template <int SIZE> constexpr int TEAM_BLOCK = SIZE > WARP ? SIZE : 4 * WARP;

template <int SIZE, class Work>
__global__ __launch_bounds__(TEAM_BLOCK<SIZE>) void team_kernel(uint64_t count, Work work)
{
    const uint64_t row = (uint64_t(blockIdx.x) * TEAM_BLOCK<SIZE> + threadIdx.x) / SIZE;
    if (row < count)
        work(Team<SIZE>(), row);
}

template <int SIZE, class Work> void launch_teams(uint64_t count, cudaStream_t stream, Work work)
{
    const uint64_t blocks = rp_divide_up(count * SIZE, TEAM_BLOCK<SIZE>);
    team_kernel<SIZE><<<blocks, TEAM_BLOCK<SIZE>, 0, stream>>>(count, work);
}

/* Calls work(team, i) for each of `count` runs of values. The team is a thread, a warp or a block, by the
 * runs' length alone, so a row's bits do not depend on its chunk. */
template <class Work>
bool each_run(uint64_t count, uint64_t length, cudaStream_t stream, rp_error *error, Work work)
{
    if (length <= 16)
        launch_teams<1>(count, stream, work);
    else if (length <= 1024)
        launch_teams<WARP>(count, stream, work);
    else
        launch_teams<512>(count, stream, work);
    return rp_cuda_launched(error);
}

/* Calls work(team, row) for each row. */
template <class Work> bool each_row(const rp_cuda_rows *rows, uint64_t length, rp_error *error, Work work)
{
    return each_run(rows->count, length, rows->stream, error, work);
}
