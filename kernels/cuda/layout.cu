/* Steps that only move samples: the load, the store, slice, pick, fftshift and keep. */
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/samples.cuh"

namespace
{

constexpr int TILE = 32;
constexpr int TILE_LINES = BLOCK / TILE;

/* A square of rows and columns that a block turns through shared memory, so that a warp touches neighbouring
 * samples on both sides: one row's in the rows, and one column's in frame-major data. */
struct Tile {
    uint64_t row;
    int column;

    __device__ explicit Tile(int length)
    {
        const unsigned across = (length + TILE - 1) / TILE;
        row = uint64_t(blockIdx.x / across) * TILE;
        column = blockIdx.x % across * TILE;
    }
};

struct Loader {
    const void *data;
    rp_span span;
    rp_load load;
    uint64_t before, count; /* rows ahead of the span, and in all */

    /* Rows outside the span lie end to end. */
    __device__ rp_row_place locate(uint64_t row) const
    {
        if (row < before || row - before >= span.count)
            return {row * span.length, 1, 1};
        rp_row_place place = rp_span_locate(&span, row - before);
        place.offset += before * span.length;
        return place;
    }

    template <class Value> __device__ Value read(rp_row_place place, int j) const
    {
        using Real = RealOf<Value>;
        const uint64_t first = place.offset + load.slice.first * place.stride;
        const uint64_t at = first + j * load.slice.stride * place.stride;
        Value value;
        with_samples(load.type, data, [&](auto *samples) {
            if constexpr (Parts<Value>::COUNT == 1)
                value = read_sample<Real>(samples, at, first, load.rebase);
            else
                value = {read_sample<Real>(samples, 2 * at, 2 * first, load.rebase),
                         read_sample<Real>(samples, 2 * at + 1, 2 * first + 1, load.rebase)};
        });
        return value;
    }
};

template <class Value> __global__ void frames_to_rows(Loader loader, Matrix<Value> out)
{
    __shared__ Value square[TILE][TILE + 1];
    const Tile tile(out.length);
    const int lane = threadIdx.x % TILE, line = threadIdx.x / TILE;
    if (tile.row + lane < loader.count) {
        const rp_row_place place = loader.locate(tile.row + lane);
#pragma unroll 1
        for (int j = line; j < TILE && tile.column + j < out.length; j += TILE_LINES)
            square[lane][j] = loader.read<Value>(place, tile.column + j);
    }
    __syncthreads();
    if (tile.column + lane < out.length)
        for (int i = line; i < TILE && tile.row + i < loader.count; i += TILE_LINES)
            out[tile.row + i][tile.column + lane] = square[i][lane];
}

template <class Value> __global__ void rows_to_frames(Matrix<const Value> in, rp_span span, Value *out)
{
    __shared__ Value square[TILE][TILE + 1];
    const Tile tile(in.length);
    const int lane = threadIdx.x % TILE, line = threadIdx.x / TILE;
    if (tile.column + lane < in.length)
        for (int i = line; i < TILE && tile.row + i < span.count; i += TILE_LINES)
            square[i][lane] = in[tile.row + i][tile.column + lane];
    __syncthreads();
    if (tile.row + lane < span.count) {
        const rp_row_place place = rp_span_locate(&span, tile.row + lane);
        for (int j = line; j < TILE && tile.column + j < in.length; j += TILE_LINES)
            out[place.offset + (tile.column + j) * place.stride] = square[lane][j];
    }
}

unsigned tiles(const rp_cuda_rows *rows, uint64_t length)
{
    return rp_divide_up(rows->count, TILE) * rp_divide_up(length, TILE);
}

bool lies_in_rows(const rp_span &span)
{
    return span.inner == 1 || span.count == 1 || span.length == 1;
}

template <class Value> bool load_as(const rp_load &load, rp_cuda_rows *rows, rp_error *error)
{
    const Loader loader = {rows->data, rows->input, load, rows->input.first - rows->first, rows->count};
    const uint64_t length = load.slice.count;
    if (lies_in_rows(rows->input))
        return fill_rows<Value>(rows, length, error, [=] __device__(uint64_t row, int j) {
            return loader.read<Value>({row * loader.span.length, 1, 1}, j);
        });
    rp_cuda_swap(rows);
    frames_to_rows<<<tiles(rows, length), BLOCK, 0, rows->stream>>>(loader,
                                                                    Matrix<Value>(rows->data, length));
    return rp_cuda_launched(error);
}

bool load(const rp_load &load, rp_cuda_rows *rows, rp_error *error)
{
    const bool is_complex = rp_type_is_complex(load.type);
    const bool is_loaded = load.type == rp_working_type(is_complex, rows->is_double) &&
                           lies_in_rows(rows->input) && load.slice.count == load.length;
    return is_loaded || BY_VALUE(rows, is_complex, load_as, load, rows, error);
}

template <class Value> bool store(rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Value> in(rows->data, rows->result.length);
    rp_cuda_swap(rows);
    rows_to_frames<<<tiles(rows, in.length), BLOCK, 0, rows->stream>>>(in, rows->result,
                                                                       static_cast<Value *>(rows->data));
    return rp_cuda_launched(error);
}

template <class Value> bool slice(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Value> in(rows->data, step->in.length);
    const rp_slice kept = step->slice;
    return fill_rows<Value>(rows, kept.count, error, [=] __device__(uint64_t row, int j) {
        return in[row][kept.first + j * kept.stride];
    });
}

template <class Value> bool pick(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Value> in(rows->data, step->in.length);
    const rp_pick picked = step->pick;
    return fill_rows<Value>(rows, step->out.length, error,
                            [=] __device__(uint64_t row, int j) { return in[row][picked.columns[j]]; });
}

template <class Value> bool fftshift(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Value> in(rows->data, step->in.length);
    const int moved = in.length / 2;
    return fill_rows<Value>(rows, in.length, error, [=] __device__(uint64_t row, int j) {
        return in[row][j < moved ? j - moved + in.length : j - moved];
    });
}

template <class Value> bool keep(const rp_step *step, rp_cuda_rows *rows, rp_error *error)
{
    const Matrix<const Value> in(rows->data, step->in.length);
    const int first = int(step->slice.first), end = first + int(step->slice.count);
    return fill_rows<Value>(rows, in.length, error, [=] __device__(uint64_t row, int j) {
        return j >= first && j < end ? in[row][j] : Value{};
    });
}

} // namespace

bool rp_cuda_load_operands(const rp_plan *plan, rp_cuda_rows *rows, rp_error *error)
{
    for (size_t i = 0; i < plan->operand_count; i++) {
        const uint64_t length = plan->operands[i].streamed_length;
        if (!length)
            continue;
        rp_cuda_operand *operand = &rows->operands[i];
        const rp_load whole = {plan->operands[i].type, length, {0, 1, length}, false};
        rp_cuda_rows beside = *rows;
        beside.input = operand->span;
        /* Neither load writes to the samples as they came, so the doubles may be those themselves. */
        if (plan->operands[i].also_in_double) {
            rp_cuda_rows wide = beside;
            wide.data = operand->data;
            wide.spare = operand->doubles;
            wide.is_double = true;
            if (!load(whole, &wide, error))
                return false;
            operand->doubles = wide.data;
        }
        beside.data = operand->data;
        beside.spare = operand->spare;
        if (!load(whole, &beside, error))
            return false;
        operand->data = beside.data;
        operand->spare = beside.spare;
    }
    return true;
}

bool rp_cuda_load(const rp_plan *plan, rp_cuda_rows *rows, rp_error *error)
{
    return load(plan->load, rows, error);
}

bool rp_cuda_store(const rp_plan *plan, rp_cuda_rows *rows, rp_error *error)
{
    const uint64_t row_bytes = plan->result.length * rp_type_size(plan->result_type);
    rows->data = static_cast<char *>(rows->data) + rows->halo.before * row_bytes;
    rows->count -= rows->halo.before + rows->halo.after;
    return lies_in_rows(rows->result) || BY_VALUE(rows, plan->result.is_complex, store, rows, error);
}

bool rp_cuda_slice(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, slice, ready->step, rows, error);
}

bool rp_cuda_pick(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, pick, ready->step, rows, error);
}

bool rp_cuda_fftshift(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, fftshift, ready->step, rows, error);
}

bool rp_cuda_keep(const rp_cuda_step *ready, rp_cuda_rows *rows, rp_error *error)
{
    return BY_VALUE(rows, ready->step->in.is_complex, keep, ready->step, rows, error);
}
