/* The tile kernel: any segment in one pass over the GPU's memory.
 *
 * A block keeps a tile of rows in shared memory, with a team of threads for each row, and runs the segment's
 * steps on it. A run of steps that work by element is one sweep through registers, which also does the load
 * or the store if it comes first or last. Every other step goes from one of the row's two buffers to the
 * other. */
#pragma once

#include "kernels/cuda/tile/steps/all.cuh"
#include "kernels/cuda/tile/sweep.cuh"

DECLARE(RP_KERNEL_STENCIL, RP_CUDA_LOADS);
DECLARE(RP_KERNEL_TOTAL, RP_CUDA_STORES);

/* Runs the step if its scope is among SCOPES. */
template <int SCOPES, int CODE, class Target>
__device__ __forceinline__ void dispatch(Constant<CODE> code, const Step &step, Target &target)
{
    if constexpr (Declared<CODE>::SCOPE & SCOPES)
        run(code, step, target);
}

template <int SCOPES, int LOW = 0, int HIGH = RP_CUDA_CODE_END, class Target>
__device__ __forceinline__ void dispatch(int code, const Step &step, Target &target)
{
    constexpr int MIDDLE = (LOW + HIGH) / 2;
    if constexpr (MIDDLE == LOW)
        dispatch<SCOPES>(Constant<LOW>(), step, target);
    else if (code < MIDDLE)
        dispatch<SCOPES, LOW, MIDDLE>(code, step, target);
    else
        dispatch<SCOPES, MIDDLE, HIGH>(code, step, target);
}

template <class Real> class TileBlock
{
  public:
    __device__ __forceinline__ TileBlock(const Segment &segment, char *memory)
        : segment(segment), memory(memory), team(1 << layout().team_log2),
          number(layout().is_flat ? 0 : blockIdx.x / layout().pieces),
          first_column((layout().is_flat ? blockIdx.x : blockIdx.x % layout().pieces) * layout().piece)
    {
    }

    __device__ __forceinline__ void run()
    {
        const uint64_t rows_each = uint64_t(segment.tiles_each) * rows();
        const uint64_t begin = number * rows_each, end = least(begin + rows_each, segment.count);
        if (layout().totals)
            clear_sums();
        prefetch(begin);
#pragma unroll 1
        for (uint64_t tile = begin; tile < end; tile += rows()) {
            if (tile + rows() < end)
                prefetch(tile + rows());
            run_tile(tile);
        }
        if (layout().totals)
            store_sums();
    }

  private:
    const Segment &segment;
    char *const memory;
    const Team<> team;
    const unsigned number; /* of its run of tiles */
    const int first_column;

    __device__ __forceinline__ decltype(auto) layout() const
    {
        return layout_of(segment);
    }

    __device__ __forceinline__ int rows() const
    {
        return 1 << layout().rows_log2;
    }

    /* The row of the tile that this thread's team has. */
    __device__ __forceinline__ int own_slot() const
    {
        return threadIdx.x >> layout().team_log2 & (rows() - 1);
    }

    __device__ __forceinline__ int end_column(const Step &step) const
    {
        return min(layout().is_flat ? segment.flat_length : step.length, first_column + layout().piece);
    }

    /* Its slot, with the bits reversed, puts a row on other banks than its neighbours. */
    __device__ __forceinline__ char *buffers_of(int slot) const
    {
        return memory + slot * layout().row_pitch + (__brev(slot) >> 25 & ~(2 * sizeof(Real) - 1));
    }

    __device__ __forceinline__ double *sums_of(int slot) const
    {
        return reinterpret_cast<double *>(buffers_of(slot) + layout().sums_offset);
    }

    /* The last tile's spare teams repeat its last row, and store nothing. */
    __device__ __forceinline__ uint64_t row_at(uint64_t tile, int slot) const
    {
        return segment.first + (rows() == 1 ? tile : least(tile + slot, segment.count - 1));
    }

    /* Sends a tile's input on its way to L2. */
    __device__ __forceinline__ void prefetch(uint64_t tile) const
    {
        if (!layout().prefetches || threadIdx.x)
            return;
        const auto address = [&](int slot, int column) {
            return uintptr_t(source_row(segment, row_at(tile, slot)).first) +
                   uint64_t(column) * layout().sample_bytes;
        };
        const uintptr_t from = (address(0, first_column) + 15) & ~15ul;
        const uintptr_t to = address(rows() - 1, end_column(step_at(segment, Constant<0>()))) & ~15ul;
        if (from < to)
            prefetch_to_l2(reinterpret_cast<const void *>(from), unsigned(to - from));
    }

    __device__ __forceinline__ void run_tile(uint64_t tile)
    {
        /* The row's buffers, as offsets that serve for any row. */
        int data = layout().spare_offset, spare = 0;
        each_step(Constant<0>(), after(STEP_COUNT(segment)), [&](auto at) INLINED {
            const auto begin = STEP_FIELD(segment, at, run_begin);
            if (begin < 0)
                return;
            if (begin == 0 || begin < at || at == layout().step_count) {
                sweep(tile, begin, at, data, spare);
                swap(data, spare);
            }
            if (at == layout().step_count)
                return;
            char *buffers = buffers_of(own_slot());
            Buffers<Real, true> row = {team, buffers + data, buffers + spare, row_at(tile, own_slot()), 0,
                                       0,    &segment};
            dispatch<RP_CUDA_BY_COLUMN | RP_CUDA_BY_ROW | RP_CUDA_IN_TILE | RP_CUDA_RECURRENCE |
                     RP_CUDA_REDUCTION>(STEP_FIELD(segment, at, code), step_at(segment, at), row);
            swap(data, spare);
            team.sync();
        });
    }

    /* Those of a step within a run, which has no sweep of its own. */
    template <class End> __device__ void sweep(uint64_t, Constant<-1>, End, int, int)
    {
    }

    /* Takes each sample through steps [begin, end). */
    template <class Begin, class End>
    __device__ __forceinline__ void sweep(uint64_t tile, Begin begin, End end, int data, int spare)
    {
        const Step &in = step_at(segment, begin), &out = step_at(segment, end);
        const bool loads = begin == 0, stores = end == layout().step_count;
        const bool across = (loads && layout().loads_across) || (stores && layout().stores_across);
        const int slot = across ? threadIdx.x & (rows() - 1) : own_slot();
        const int lane = across ? threadIdx.x >> layout().rows_log2 & (team.size() - 1) : team.lane;
        const bool shares_buffers = across && !(loads && stores);
        if (shares_buffers)
            __syncthreads();

        Batch<Real> batch;
        batch.stride = team.size();
        batch.end = end_column(in);
        batch.row = row_at(tile, slot);
        batch.segment = &segment;
        char *buffers = buffers_of(slot);
        const Cursor from = loads ? source_row(segment, batch.row) : Cursor{};
        const Cursor to = stores && !layout().totals
                              ? result_row(segment, batch.row - segment.skipped, out.length,
                                           sizeof(Real) * (out.is_complex ? 2 : 1))
                              : Cursor{};

        const auto run_batch = [&]() INLINED {
            if (!loads)
                read_tile(buffers + data, in.is_complex, batch);
            else if (layout().tap_count)
                read_stencil(segment, in.is_complex, batch);
            else
                read(segment, from, batch);
            each_step(begin, end, [&](auto at) INLINED {
                dispatch<RP_CUDA_BY_ELEMENT>(STEP_FIELD(segment, at, code), step_at(segment, at), batch);
            });
            if (!stores)
                write_tile(buffers + spare, out.is_complex, batch);
            else if (layout().totals)
                add_to_sums(sums_of(slot), first_column, out.is_complex, batch);
            else
                write(to, out.is_complex, batch);
        };
        if (!stores || rows() == 1 || tile + slot < segment.count) {
#pragma unroll(IS_SHORT ? 3 : 1)
            for (int start = first_column; start < batch.end; start += batch.SIZE * batch.stride) {
                batch.first = start + lane;
                if (batch.first < batch.end)
                    run_batch();
            }
        }

        if (shares_buffers)
            __syncthreads();
        else if (!(loads && stores))
            team.sync();
    }

    /* The doubles in a row's sums. */
    __device__ __forceinline__ int sum_count() const
    {
        const Step &result = step_at(segment, STEP_COUNT(segment));
        return (end_column(result) - first_column) * (result.is_complex ? 2 : 1);
    }

    __device__ __forceinline__ void clear_sums() const
    {
        double *sums = sums_of(own_slot());
        for (int j = team.lane; j < sum_count(); j += team.size())
            sums[j] = 0;
        __syncthreads();
    }

    __device__ __forceinline__ void store_sums() const
    {
        const Step &result = step_at(segment, STEP_COUNT(segment));
        double *to = reinterpret_cast<double *>(segment.destination) +
                     (uint64_t(number) * result.length + first_column) * (result.is_complex ? 2 : 1);
        __syncthreads();
        for (int j = threadIdx.x; j < sum_count(); j += blockDim.x) {
            double sum = 0;
            for (int slot = 0; slot < rows(); slot++)
                sum += sums_of(slot)[j];
            to[j] = sum;
        }
    }
};

extern __shared__ double2 tile_memory[];

#ifdef RP_LAYOUT

constexpr int BLOCK_THREADS = 1 << (LAYOUT.segment.team_log2 + LAYOUT.segment.rows_log2);

/* The bounds cap the registers: at 80 in single precision, where blocks are small, and otherwise at 128. */
extern "C" __global__
__launch_bounds__(BLOCK_THREADS,
                  (LAYOUT.segment.is_double ? 512 : 768) /
                      BLOCK_THREADS) void compiled_kernel(const __grid_constant__ Segment segment)
{
    TileBlock<std::conditional_t<bool(LAYOUT.segment.is_double), double, float>>(
        segment, reinterpret_cast<char *>(tile_memory))
        .run();
}

#else

template <class Real>
__global__ __launch_bounds__(sizeof(Real) == sizeof(float) ? 768 : LARGEST_BLOCK,
                             1) void tile_kernel(const __grid_constant__ Segment segment)
{
    TileBlock<Real>(segment, reinterpret_cast<char *>(tile_memory)).run();
}

#endif
