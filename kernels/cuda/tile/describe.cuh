/* Describes a stage as the tile kernel gets it, and shapes its blocks. It runs on the host. */
#pragma once

#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/tile/layout.cuh"
#include "kernels/cuda/tile/segment.h"

extern "C" {
#include "kernels/cuda/nvrtc/compiled.h"
}

Step describe(const rp_cuda_instruction &instruction, const rp_cuda_rows &rows);

struct SegmentLaunch {
    Segment segment;
    Layout layout;
    uint64_t runs; /* of tiles */
    unsigned blocks, threads, shared_bytes;

    bool can_be_compiled() const
    {
        return layout.opcodes.count <= int(RP_COUNT(layout.opcodes.at));
    }

    rp_cuda_layout words() const
    {
        return {"kernels/cuda/tile/tile_kernel.cuh", reinterpret_cast<const int *>(&layout),
                sizeof layout / sizeof(int)};
    }
};

void describe(const rp_cuda_stage &stage, const rp_cuda_ends &ends, const rp_cuda_rows &rows,
              SegmentLaunch &launch);
