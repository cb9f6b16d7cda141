/* How every step reads an operand, be it a number, shared or streamed. */
#pragma once

#include "kernels/cuda/arithmetic.cuh"
#include "kernels/cuda/kernels.h"

/* Gives a Value for each row and column, through the read-only cache. A real operand may be read as complex,
 * and one that is in_double must be read as double. */
template <class Value> class Operand
{
  public:
    Operand() = default;

    Operand(const rp_use &use, const rp_cuda_rows &rows)
        : is_complex(use.is_complex), number{Real(use.re), Real(use.im)}
    {
        const rp_cuda_operand &operand = rows.operands[use.index];
        if (use.source == RP_SHARED)
            values = static_cast<const Real *>(use.in_double ? rp_shared_doubles(operand.shared, use.length)
                                                             : operand.shared);
        if (use.source == RP_STREAMED) {
            values = static_cast<const Real *>(use.in_double ? operand.doubles : operand.data);
            row_pitch = use.length;
        }
        column_pitch = use.length > 1;
    }

    /* The rows themselves, for a step that may have to make them complex. */
    Operand(const rp_form &form, const rp_cuda_rows &rows)
        : values(static_cast<const Real *>(rows.data)), row_pitch(form.length), column_pitch(1),
          is_complex(form.is_complex)
    {
    }

    __device__ Value operator()(uint64_t row, int j) const
    {
        const uint64_t at = row * row_pitch + j * column_pitch;
        if constexpr (Parts<Value>::COUNT == 1)
            return values ? __ldg(values + at) : number.re;
        else if (!values)
            return number;
        else
            return is_complex ? Value{__ldg(values + 2 * at), __ldg(values + 2 * at + 1)}
                              : Value{__ldg(values + at), 0};
    }

  private:
    using Real = RealOf<Value>;

    const Real *values = nullptr;
    uint64_t row_pitch = 0;
    int column_pitch = 0;
    bool is_complex = false;
    Complex<Real> number = {};
};
