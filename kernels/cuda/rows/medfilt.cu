/* medfilt with a wide window, in a time that does not grow with the window.
 *
 * A block takes a piece of a row, and goes down the levels of a wavelet matrix. Each level sorts the samples,
 * stably, by the next bit of their keys. The samples of a window that agree with its median so far then still
 * lie together, so two counts tell the median's next bit, and where those samples go. */
#include "kernels/cuda/base/checkpoint.h"
#include "kernels/cuda/primitives/launch.cuh"
#include "kernels/cuda/primitives/sort_key.cuh"

namespace
{

constexpr int THREADS = 512;

/* A piece reads a window more than it makes, so it is a few windows long. */
constexpr uint64_t SHORTEST_PIECE = 4 * THREADS, PIECE_WINDOWS = 3;

/* A launch has as many pieces as L2 holds, or if they are large, so many of one row's. */
constexpr uint64_t LAUNCH_BYTES = 16 * RP_MIB, LARGE_PIECES = 32;

/* A window's median has this rank among the samples [begin, end) of a level. */
struct Search {
    int begin, end, rank;
};

struct Pieces {
    int length, size; /* of a row, and of its window */
    int columns;      /* that a piece makes */
    uint64_t in_row, in_launch;
    uint64_t bytes; /* of a piece's work area: two levels, their counts, and the searches */
};

Pieces pieces_of(const rp_step &step, uint64_t rows, bool is_double)
{
    const uint64_t length = step.in.length, size = step.median_size;
    const uint64_t columns = rp_min(length, rp_max(SHORTEST_PIECE, PIECE_WINDOWS * size));
    const uint64_t sample_bytes = 2 * rp_cuda_real_bytes(is_double) + sizeof(int);
    const uint64_t bytes = rp_round_up((columns + size) * sample_bytes + columns * sizeof(Search), 128);
    const uint64_t in_row = rp_divide_up(length, columns);
    const uint64_t in_launch =
        rp_min(rows * in_row, rp_max(LAUNCH_BYTES / bytes, rp_min(in_row, LARGE_PIECES)));
    return {int(length), int(size), int(columns), in_row, in_launch, bytes};
}

template <class Real>
__global__ __launch_bounds__(THREADS) void medfilt_kernel(Pieces pieces, uint64_t first_piece, const Real *in,
                                                          Real *out, char *work, bool gives_residual)
{
    constexpr int KEY_BITS = 8 * sizeof(Real);
    const Team<> team(THREADS);
    const uint64_t piece = first_piece + blockIdx.x, row_start = piece / pieces.in_row * pieces.length;
    const int first = int(piece % pieces.in_row) * pieces.columns;
    const int columns = min(pieces.columns, pieces.length - first), count = columns + pieces.size - 1;
    Real *level = reinterpret_cast<Real *>(work + blockIdx.x * pieces.bytes), *next = level + count;
    int *zeros_before = reinterpret_cast<int *>(next + count);
    Search *searches = reinterpret_cast<Search *>(zeros_before + count + 1);

    each_column(team, count, [&](int j) {
        level[j] = in[row_start + min(max(first + j - pieces.size / 2, 0), pieces.length - 1)];
    });
    each_column(team, columns, [&](int j) { searches[j] = {j, j + pieces.size, pieces.size / 2}; });
    if (team.lane == 0)
        zeros_before[0] = 0;

    /* The first level puts the NaNs last, and a window that has any seeks its last sample. */
    for (int bit = KEY_BITS; bit >= 0; bit--) {
        const auto is_zero = [&](Real x) { return bit == KEY_BITS ? !isnan(x) : !(sort_key(x) >> bit & 1); };
        int zeros = 0;
        for (int j = team.lane; j - team.lane < count; j += THREADS) {
            const int so_far = team.running_sum(int(j < count && is_zero(level[j])), zeros);
            if (j < count)
                zeros_before[j + 1] = so_far;
        }
        team.sync();
        if (zeros == 0 || zeros == count)
            continue; /* nothing would move */

        each_column(team, count, [&](int j) {
            next[is_zero(level[j]) ? zeros_before[j] : zeros + j - zeros_before[j]] = level[j];
        });
        each_column(team, columns, [&](int j) {
            const Search search = searches[j];
            const int begin = zeros_before[search.begin], end = zeros_before[search.end];
            const int rank = bit == KEY_BITS && end - begin < pieces.size ? pieces.size - 1 : search.rank;
            searches[j] = rank < end - begin ? Search{begin, end, rank}
                                             : Search{zeros + search.begin - begin, zeros + search.end - end,
                                                      rank - (end - begin)};
        });
        swap(level, next);
        team.sync();
    }
    each_column(team, columns, [&](int j) {
        const uint64_t at = row_start + first + j;
        const Real median = level[searches[j].begin];
        out[at] = gives_residual ? in[at] - median : median;
    });
}

template <class Real> bool medfilt(const rp_step &step, rp_cuda_rows *rows, rp_error *error)
{
    const Pieces pieces = pieces_of(step, rows->count, rows->is_double);
    const uint64_t all = rows->count * pieces.in_row;
    for (uint64_t first = 0; first < all; first += pieces.in_launch) {
        medfilt_kernel<<<rp_min(pieces.in_launch, all - first), THREADS, 0, rows->stream>>>(
            pieces, first, static_cast<const Real *>(rows->data), static_cast<Real *>(rows->spare),
            static_cast<char *>(rows->work), step.gives_residual);
        if (!rp_cuda_launched(error) || !rp_cuda_checkpoint(rows, error))
            return false;
    }
    rp_cuda_swap(rows);
    return true;
}

} // namespace

uint64_t rp_cuda_wide_medfilt_work(const rp_cuda_step *ready, uint64_t count, bool is_double)
{
    const Pieces pieces = pieces_of(*ready->step, count, is_double);
    return pieces.in_launch * pieces.bytes;
}

bool rp_cuda_wide_medfilt(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_PRECISION(rows, medfilt, *ready->step, rows, error);
}
