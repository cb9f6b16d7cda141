/* The store of fbp and fdk: the filtered views of the open batches, and then the volume in C order. */
#pragma once

#include "kernels/cuda/primitives/launch.cuh"

extern "C" {
#include "kernels/chain/gather.h"
#include "kernels/chain/tomography/ramp.h"
}
#include "kernels/cuda/base/gathering.h"

/* The rows that one load brings, where rows are interleaved. */
constexpr int GROUP_ROWS = 4;

/* How a filtered view lies. It has only the rows that the slices see, within a border of zeros: one sample
 * wide before it and two after, so that a position which is clamped to the border needs no test. Where each
 * slice reads its own row, groups of rows are interleaved, and only the columns have a border. */
struct ViewLayout {
    bool is_interleaved;
    int first_row, rows, columns;
    int pitch; /* in columns */
    uint64_t samples;

    explicit ViewLayout(const rp_scan &scan)
    {
        const rp_detector_rows seen = rp_rows_seen(&scan);
        is_interleaved = rp_rows_are_slices(&scan) && scan.inverse_sod == 0;
        first_row = int(seen.first);
        rows = int(seen.count);
        columns = int(rp_filtered_columns(&scan));
        pitch = int(rp_round_up(columns + 3, 8));
        samples = pitch * (is_interleaved ? rp_round_up(rows, rows > GROUP_ROWS ? RP_FOLD_SLICES : GROUP_ROWS)
                                          : rows + 3);
    }

    __host__ __device__ int step() const
    {
        return is_interleaved ? GROUP_ROWS : 1;
    }

    /* Of a row's column 0. */
    __host__ __device__ int start_of(int row) const
    {
        return is_interleaved ? (row / GROUP_ROWS * pitch + 1) * GROUP_ROWS + row % GROUP_ROWS
                              : (row + 1) * pitch + 1;
    }
};

inline uint64_t filtered_samples(const rp_step &step)
{
    return rp_places_in_batches(&step.gather) * ViewLayout(*step.scan).samples;
}

template <class Real> Real *volume_of(const rp_cuda_store &store)
{
    return static_cast<Real *>(store.data) + filtered_samples(*store.base.step);
}

/* In ramp.cu. */
uint64_t fill_ramp_table(const rp_step *step, double *table);
uint64_t ramp_work_bytes(const rp_step *step, const rp_cuda_gpu *gpu, uint64_t count, bool is_double);
rp_cuda_step_function filter_views;

/* In back_projection.cu. */
rp_cuda_step_function back_project;
