/* Finds and reads the input's samples, in their own type and layout. */
#pragma once

#include <cuda_fp16.h>

#include "kernels/cuda/arithmetic.cuh"
#include "kernels/cuda/kernels.h"

/* Any byte but 0 counts as 1. */
struct Flag {
    uint8_t byte;

    __device__ operator float() const
    {
        return byte != 0;
    }
};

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
        return visit(static_cast<const __half *>(data));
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
