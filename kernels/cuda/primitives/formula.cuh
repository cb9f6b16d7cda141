/* What a formula's opcodes compute, for map and for fit. */
#pragma once

extern "C" {
#include "kernels/chain/formula.h"
}

#include "kernels/cuda/primitives/arithmetic.cuh"

/* Of an opcode that takes one or two arguments. */
__device__ __forceinline__ double apply_opcode(rp_opcode opcode, double a, double b)
{
    switch (opcode) {
    case RP_FORMULA_NEGATE:
        return -a;
    case RP_FORMULA_SQUARE:
        return square(a);
    case RP_FORMULA_SIN:
        return sin(a);
    case RP_FORMULA_COS:
        return cos(a);
    case RP_FORMULA_TAN:
        return tan(a);
    case RP_FORMULA_ATAN:
        return atan(a);
    case RP_FORMULA_TANH:
        return tanh(a);
    case RP_FORMULA_ERF:
        return erf(a);
    case RP_FORMULA_EXP:
        return exp(a);
    case RP_FORMULA_LOG:
        return log(a);
    case RP_FORMULA_LOG10:
        return log10(a);
    case RP_FORMULA_SQRT:
        return sqrt(a);
    case RP_FORMULA_ABS:
        return fabs(a);
    case RP_FORMULA_FLOOR:
        return floor(a);
    case RP_FORMULA_ADD:
        return a + b;
    case RP_FORMULA_SUBTRACT:
        return a - b;
    case RP_FORMULA_MULTIPLY:
        return a * b;
    case RP_FORMULA_DIVIDE:
        return a / b;
    case RP_FORMULA_POWER:
        return pow(a, b);
    case RP_FORMULA_MIN:
        return -larger(-a, -b);
    case RP_FORMULA_MAX:
        return larger(a, b);
    case RP_FORMULA_ATAN2:
        return atan2(a, b);
    case RP_FORMULA_HYPOT:
        return hypot(a, b);
    case RP_FORMULA_LESS:
        return a < b;
    case RP_FORMULA_AT_MOST:
        return a <= b;
    case RP_FORMULA_GREATER:
        return a > b;
    case RP_FORMULA_AT_LEAST:
        return a >= b;
    case RP_FORMULA_EQUAL:
        return a == b;
    default:
        return a != b;
    }
}
