/* What a formula's opcodes compute, for map and for fit. */
#pragma once

extern "C" {
#include "kernels/chain/formula.h"
}

#include "kernels/cuda/primitives/arithmetic.cuh"

/* Of an opcode that takes one or two arguments. */
__device__ __forceinline__ double apply_opcode(rp_opcode opcode, double a, double b)
{
    return rp_opcode_apply(opcode, a, b, 0);
}
