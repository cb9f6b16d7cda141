/* The ways in which a batch comes and goes: from the input or the tile, and to the result, the tile or
 * a total. */
#pragma once

#include "kernels/cuda/primitives/samples.cuh"
#include "kernels/cuda/tile/step.cuh"

/* A row in the GPU's memory. */
struct Cursor {
    char *first;
    uint64_t pitch; /* in bytes */

    template <class Value> __device__ Value &at(unsigned j) const
    {
        Value *value = reinterpret_cast<Value *>(first + j * pitch);
        __builtin_assume(__isGlobal(value));
        return *value;
    }
};

/* Called, so that the kernel holds one copy of its long divisions. */
__device__ __noinline__ rp_row_place called_locate(Place place, uint64_t items_before, uint64_t row)
{
    const uint64_t item = place.lines == 1 ? row : row / place.lines;
    rp_row_place found = {item * place.items.length, 1, 1};
    if (place.items.inner != 1 && item - items_before < place.items.count) {
        found = rp_span_locate(&place.items, item - items_before);
        found.offset += items_before * place.items.length;
    }
    const unsigned line = unsigned(row - item * place.lines);
    return {found.offset + line * place.pitch * found.stride, place.stride * found.stride, 1};
}

__device__ __forceinline__ Cursor source_row(const Segment &segment, uint64_t row)
{
    const SegmentLayout &layout = layout_of(segment);
    const rp_row_place place = layout.from_frames ? called_locate(segment.from, segment.items_before, row)
                                                  : rp_row_place{row * unsigned(layout.source_length), 1, 1};
    return {segment.source +
                (place.offset + unsigned(layout.slice_first) * place.stride) * unsigned(layout.sample_bytes),
            unsigned(layout.slice_stride) * place.stride * unsigned(layout.sample_bytes)};
}

__device__ __forceinline__ Cursor result_row(const Segment &segment, uint64_t row, unsigned length,
                                             unsigned sample_bytes)
{
    const rp_row_place place =
        layout_of(segment).to_frames ? called_locate(segment.to, 0, row) : rp_row_place{row * length, 1, 1};
    return {segment.destination + place.offset * sample_bytes, place.stride * sample_bytes};
}

template <class Real>
__device__ __forceinline__ void read(const Segment &segment, Cursor row, Batch<Real> &batch)
{
    const SegmentLayout &layout = layout_of(segment);
    const auto read_as = [&](auto part, auto to_complex) {
        using Sample = decltype(part);
        if (sizeof(Sample) >= sizeof(float) && layout.rebase) {
            const Complex<double> base = to_complex(row.at<Sample>(0), 0.0);
            batch.each([&](Complex<Real> &z, unsigned j) {
                z = convert<Real>(to_complex(row.at<Sample>(j), 0.0) - base);
            });
        } else {
            batch.each([&](Complex<Real> &z, unsigned j) { z = to_complex(row.at<Sample>(j), Real(0)); });
        }
    };
    const auto from_complex = [](auto z, auto zero) { return convert<decltype(zero)>(z); };
    if (layout.type == RP_C64)
        return read_as(Complex<float>(), from_complex);
    if (layout.type == RP_C128)
        return read_as(Complex<double>(), from_complex);
    with_samples(rp_type(layout.type), nullptr, [&](auto *samples) {
        read_as(like(samples), [](auto x, auto zero) { return as_complex(decltype(zero)(x)); });
    });
}

/* The cache serves the taps' repeated reads. */
template <class Real>
__device__ __forceinline__ void read_stencil(const Segment &segment, bool is_complex, Batch<Real> &batch)
{
    const SegmentLayout &layout = layout_of(segment);
    batch.each([](Complex<Real> &z, unsigned) { z = {}; });
#pragma unroll(IS_COMPILED ? 3 : 1)
    for (int t = 0; t < layout.tap_count; t++) {
        const int64_t wanted = int64_t(batch.row) + t - layout.origin;
        const int64_t last = int64_t(segment.rows) - 1, held = wanted < 0 ? 0 : wanted > last ? last : wanted;
        Batch<Real> neighbour = batch;
        read(segment, source_row(segment, held), neighbour);
        const Real tap = __ldg(static_cast<const Real *>(segment.taps) + t);
        const Complex<Real> *next = neighbour.at;
        if (wanted == held || layout.nearest)
            batch.each([&](Complex<Real> &z, unsigned) { z = add_product(z, *next++, tap); });
    }
    if (!is_complex) /* an infinite tap would have made 0 a NaN */
        batch.to_real([](Complex<Real> z) { return z.re; });
}

template <class Real> __device__ __forceinline__ void write(Cursor row, bool is_complex, Batch<Real> &batch)
{
    if (is_complex)
        batch.each_within([&](Complex<Real> z, unsigned j) { row.at<Complex<Real>>(j) = z; });
    else
        batch.each_within([&](Complex<Real> z, unsigned j) { row.at<Real>(j) = z.re; });
}

template <class Real>
__device__ __forceinline__ void read_tile(const void *row, bool is_complex, Batch<Real> &batch)
{
    if (is_complex)
        batch.each([&](Complex<Real> &z, unsigned j) { z = static_cast<const Complex<Real> *>(row)[j]; });
    else
        batch.each([&](Complex<Real> &z, unsigned j) { z = {static_cast<const Real *>(row)[j], 0}; });
}

template <class Real>
__device__ __forceinline__ void write_tile(void *row, bool is_complex, Batch<Real> &batch)
{
    if (is_complex)
        batch.each_within([&](Complex<Real> z, unsigned j) { static_cast<Complex<Real> *>(row)[j] = z; });
    else
        batch.each_within([&](Complex<Real> z, unsigned j) { static_cast<Real *>(row)[j] = z.re; });
}

/* The sums begin at column `begin`. */
template <class Real>
__device__ __forceinline__ void add_to_sums(double *sums, int begin, bool is_complex, Batch<Real> &batch)
{
    if (is_complex) {
        batch.each_within([&](Complex<Real> z, unsigned j) {
            sums[2 * (j - begin)] += z.re;
            sums[2 * (j - begin) + 1] += z.im;
        });
    } else {
        batch.each_within([&](Complex<Real> z, unsigned j) { sums[j - begin] += z.re; });
    }
}
