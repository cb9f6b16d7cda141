/* How every step reads an operand, be it a number, shared or streamed. */
#pragma once

#include "kernels/cuda/primitives/arithmetic.cuh"

struct OperandLayout {
    int is_array, is_complex;
    int in_double; /* otherwise it is in the working precision */
    int row_pitch, column_pitch;
};

struct Operand : OperandLayout {
    const void *values;
    Complex<double> number;

    /* An array's values for one row. Column j is at j * column_pitch. */
    template <class Value> __device__ const Value *row(uint64_t index) const
    {
        return static_cast<const Value *>(values) + index * unsigned(row_pitch);
    }

    /* One value, through the read-only cache. A real operand may be read as complex. */
    template <class Value> __device__ Value at(uint64_t index, int j) const
    {
        using Real = RealOf<Value>;
        if constexpr (Parts<Value>::COUNT == 1)
            return is_array ? __ldg(row<Real>(index) + j * column_pitch) : Real(number.re);
        else if (!is_array)
            return convert<Real>(number);
        else
            return is_complex ? read_only(row<Value>(index) + j * column_pitch)
                              : Value{at<Real>(index, j), 0};
    }
};
