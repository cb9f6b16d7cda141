/* Unsigned integers in the order of the values that they stand for. */
#pragma once

#include "kernels/cuda/primitives/arithmetic.cuh"

__device__ inline uint32_t sort_key(float x)
{
    const int32_t bits = __float_as_int(x);
    return uint32_t(bits) ^ (uint32_t(bits >> 31) | 1u << 31);
}

__device__ inline uint64_t sort_key(double x)
{
    const int64_t bits = __double_as_longlong(x);
    return uint64_t(bits) ^ (uint64_t(bits >> 63) | uint64_t(1) << 63);
}
