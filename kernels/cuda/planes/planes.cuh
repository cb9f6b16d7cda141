/* Launches a team of threads for each row of a chunk's planes, or for each plane. */
#pragma once

#include "kernels/cuda/primitives/launch.cuh"

/* The last block's spare teams repeat the last number, to keep step with the rest, and must store nothing. */
struct Worker {
    Team<> team;
    uint64_t number;
    bool is_spare;

    __device__ bool stores_sum() const
    {
        return !is_spare && team.lane == 0;
    }
};

template <class Visit>
__global__ __launch_bounds__(BLOCK) void team_kernel(uint64_t count, int team_size,
                                                     const __grid_constant__ Visit visit)
{
    const uint64_t number = uint64_t(blockIdx.x) * (BLOCK / team_size) + threadIdx.x / team_size;
    visit(Worker{Team<>(team_size), least(number, count - 1), number >= count});
}

/* Calls visit(worker) on `count` teams, each of a size that suits `length` values. */
template <class Visit>
bool launch_teams(uint64_t count, uint64_t length, cudaStream_t stream, rp_error *error, Visit visit)
{
    /* More threads would spend longer on their sums than on their values, and fewer would waste sectors. */
    constexpr int VALUES_EACH = 8, SECTOR_THREADS = 8;
    int size = 1;
    while (size < BLOCK && uint64_t(size) * (size < SECTOR_THREADS ? 1 : VALUES_EACH) < length)
        size *= 2;
    team_kernel<<<rp_divide_up(count * size, BLOCK), BLOCK, 0, stream>>>(count, size, visit);
    return rp_cuda_launched(error);
}
