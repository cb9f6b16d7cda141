/* Finds and reads the input's samples, in their own type and layout. */
#pragma once

extern "C" {
#include "common/array.h"
#include "common/span.h"
}

#include "kernels/cuda/primitives/arithmetic.cuh"

/* Any byte but 0 counts as 1. */
struct Flag {
    uint8_t byte;

    __device__ operator float() const
    {
        return byte != 0;
    }
};

struct Half {
    uint16_t bits;

    __device__ operator float() const
    {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

/* A value of the type that with_samples chose. */
template <class Sample> __device__ Sample like(const Sample *)
{
    return {};
}

/* Calls visit with `data` as a pointer to the type's parts: a complex sample is two real ones. */
template <class Visit> __device__ void with_samples(rp_type type, const void *data, Visit visit)
{
    switch (type) {
    case RP_BOOL:
        return visit(static_cast<const Flag *>(data));
    case RP_I8:
        return visit(static_cast<const int8_t *>(data));
    case RP_U8:
        return visit(static_cast<const uint8_t *>(data));
    case RP_I16:
        return visit(static_cast<const int16_t *>(data));
    case RP_U16:
        return visit(static_cast<const uint16_t *>(data));
    case RP_I32:
        return visit(static_cast<const int32_t *>(data));
    case RP_U32:
        return visit(static_cast<const uint32_t *>(data));
    case RP_I64:
        return visit(static_cast<const int64_t *>(data));
    case RP_U64:
        return visit(static_cast<const uint64_t *>(data));
    case RP_F16:
        return visit(static_cast<const Half *>(data));
    case RP_F32:
    case RP_C64:
        return visit(static_cast<const float *>(data));
    default:
        return visit(static_cast<const double *>(data));
    }
}

/* samples[at] in the working precision; less samples[first] under rp_load.rebase. */
template <class Real, class Sample>
__device__ Real read_sample(const Sample *samples, uint64_t at, uint64_t first, bool rebase)
{
    if constexpr (sizeof(Sample) < sizeof(float) || std::is_same_v<Sample, float>)
        return float(samples[at]);
    else
        return Real(double(samples[at]) - (rebase ? double(samples[first]) : 0));
}

/* rp_span_locate, without its division where rows lie end to end. */
__device__ inline rp_row_place locate(const rp_span &span, uint64_t row)
{
    return span.inner == 1 ? rp_row_place{row * span.length, 1, 1} : rp_span_locate(&span, row);
}

/* Both are multiples of 16. It does nothing where a GPU, or CUDA 11, lacks the instruction. */
__device__ inline void prefetch_to_l2([[maybe_unused]] const void *data, [[maybe_unused]] unsigned bytes)
{
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ >= 12
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(data), "r"(bytes));
#endif
}
