/* Describes a stage as the tile kernel gets it, and shapes its blocks. It runs on the host. */
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/layout.cuh"
#include "kernels/cuda/segment.h"

extern "C" {
#include "kernels/cuda/compiled.h"
#include "kernels/cuda/compiler.h"
}

Step describe(const rp_cuda_instruction &instruction, const rp_cuda_rows &rows);

struct SegmentLaunch {
    Segment segment;
    Layout layout;
    uint64_t runs; /* of tiles */
    unsigned blocks, threads, shared_bytes;

    static constexpr size_t WORDS = sizeof(Layout) / sizeof(int);

    bool can_be_compiled() const
    {
        return layout.opcodes.count <= int(RP_COUNT(layout.opcodes.at));
    }

    const int *words() const
    {
        return reinterpret_cast<const int *>(&layout);
    }
};

void describe(const rp_cuda_stage &stage, const rp_cuda_ends &ends, const rp_cuda_rows &rows,
              SegmentLaunch &launch);
