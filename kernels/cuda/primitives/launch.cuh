/* What a launch is built from: a choice of type, an operand, and a way to cover a chunk. */
#pragma once

#include "common/util.h"
#include "kernels/cuda/base/kernels.h"
#include "kernels/cuda/primitives/operand.cuh"
#include "kernels/cuda/primitives/team.cuh"

/* Calls function<Real>(...) in the rows' precision. */
#define BY_PRECISION(rows, function, ...) \
    ((rows)->is_double ? function<double>(__VA_ARGS__) : function<float>(__VA_ARGS__))

/* Calls function<Value>(...) in the rows' precision, real or complex. */
#define BY_VALUE(rows, is_complex, function, ...)                    \
    (!(is_complex)       ? BY_PRECISION(rows, function, __VA_ARGS__) \
     : (rows)->is_double ? function<Complex<double>>(__VA_ARGS__)    \
                         : function<Complex<float>>(__VA_ARGS__))

/* To a step on whole planes, a plane of it is one row. */
inline Operand operand_of(const rp_use &use, const rp_cuda_rows &rows)
{
    const rp_cuda_operand &given = rows.operands[use.index];
    const bool is_streamed = use.source == RP_STREAMED, is_array = is_streamed || use.source == RP_SHARED;
    const uint64_t samples = use.length * rp_max(use.height, 1);
    Operand operand = {{is_array, use.is_complex, use.in_double, is_streamed ? int(samples) : 0, samples > 1},
                       nullptr,
                       {use.re, use.im}};
    if (is_streamed)
        operand.values = use.in_double ? given.doubles : given.data;
    else if (is_array)
        operand.values = use.in_double ? rp_shared_doubles(given.shared, samples) : given.shared;
    return operand;
}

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
