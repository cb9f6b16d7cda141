/* Brings rows of any type and layout into a tile. A value is a real sample, or one part of a complex one. */
#include "kernels/cpu/shuffle.h"
#include "kernels/cpu/tile.h"

#define NATIVE_TYPE BY_PRECISION(RP_F32, RP_F64)
#define CACHE_LINE 64

/* The columns that are wanted of the input's rows. Sizes are in bytes. */
struct source {
    const char *start;
    const struct rp_slice *slice;
    enum rp_type value_type;
    size_t parts, value_size, sample_size;
};

#if RP_LANES == 1
#define VECTOR_OF(type) type
#define CONVERT(from, type) ((type)(from))
#else
#define VECTOR_OF(type) type __attribute__((vector_size(RP_LANES * sizeof(type))))
#define CONVERT(from, type) __builtin_convertvector(from, VECTOR_OF(type))
#endif

typedef VECTOR_OF(int32_t) integers;

#define READ(type, from)                        \
    __extension__({                             \
        VECTOR_OF(type) values;                 \
        memcpy(&values, (from), sizeof values); \
        values;                                 \
    })

/* GCC widens small integers one lane at a time unless it is told the instruction. */
#if defined(__AVX2__) && defined(INTRINSIC)
INLINE __m128i read_low(const void *from, size_t bytes)
{
    return bytes == 4 ? _mm_loadu_si32(from) : bytes == 8 ? _mm_loadu_si64(from) : _mm_loadu_si128(from);
}

#if RP_LANES == 16
#define READ_8_BITS(from) read_low(from, 16)
#define READ_16_BITS(from) _mm256_loadu_si256((const void *)(from))
#define WIDEN(sign, bits, from) ((integers)_mm512_cvtep##sign##bits##_epi32(READ_##bits##_BITS(from)))
#elif RP_LANES == 8
#define WIDEN(sign, bits, from) ((integers)_mm256_cvtep##sign##bits##_epi32(read_low(from, bits)))
#else
#define WIDEN(sign, bits, from) ((integers)_mm_cvtep##sign##bits##_epi32(read_low(from, (bits) / 2)))
#endif
#else
#define TYPE_i(bits) int##bits##_t
#define TYPE_u(bits) uint##bits##_t
#define WIDEN(sign, bits, from) CONVERT(READ(TYPE_##sign(bits), from), int32_t)
#endif

/* A half's bits, moved into a float's place, are off by the difference of the exponents' biases. */
INLINE vec from_half(integers half)
{
    union {
        integers bits;
        VECTOR_OF(float) value;
    } single = {(half & 0x7fff) << 13};
    const integers special = ((half & 0x7c00) + 0x400) >> 15; /* 1 for infinity and NaN */
    single.bits |= -special & 0x7f800000;
    single.value *= 0x1p112F;
    single.bits |= -(half >> 15) & INT32_MIN;
    return CONVERT(single.value, real);
}

/* Converts `count` vectors, each from LANES adjacent values, `pitch` bytes after the one before. */
static void convert(enum rp_type type, const char *from, size_t pitch, vec *to, size_t to_pitch, size_t count)
{
#define CASE(type, expression)                                            \
    case type:                                                            \
        for (size_t i = 0; i < count; i++, from += pitch, to += to_pitch) \
            *to = (expression);                                           \
        break

    switch (type) {
        CASE(RP_BOOL, CONVERT((WIDEN(u, 8, from) + 255) >> 8, real));
        CASE(RP_I8, CONVERT(WIDEN(i, 8, from), real));
        CASE(RP_U8, CONVERT(WIDEN(u, 8, from), real));
        CASE(RP_I16, CONVERT(WIDEN(i, 16, from), real));
        CASE(RP_U16, CONVERT(WIDEN(u, 16, from), real));
        CASE(RP_I32, CONVERT(READ(int32_t, from), real));
        CASE(RP_U32, CONVERT(READ(uint32_t, from), real));
        CASE(RP_I64, CONVERT(READ(int64_t, from), real));
        CASE(RP_U64, CONVERT(READ(uint64_t, from), real));
        CASE(RP_F16, from_half(WIDEN(u, 16, from)));
        CASE(RP_F32, CONVERT(READ(float, from), real));
        CASE(RP_F64, CONVERT(READ(double, from), real));
    default:
        break;
    }
#undef CASE
}

/* Frame-major: the rows lie side by side, so each column is a vector already. */
static void load_frames(struct rp_tile *tile, const struct source *source, struct rp_row_place place)
{
    const struct rp_slice *slice = source->slice;
    const char *from = source->start + (place.offset + slice->first * place.stride) * source->sample_size;
    const size_t pitch = slice->stride * place.stride * source->sample_size;
    for (size_t part = 0; part < source->parts; part++)
        convert(source->value_type, from + part * LANES * source->value_size, pitch, tile->data + part,
                source->parts, slice->count);
    if (source->parts == 2) {
        cvec *z = (cvec *)tile->data;
        for (size_t j = 0; j < slice->count; j++)
            z[j] = split_parts(z[j].re, z[j].im);
    }

    /* The processor follows a few streams by itself, not one for each frame. Each tile fetches its share of
     * the lines that later tiles will read. */
    const size_t bytes = LANES * source->sample_size, tiles_per_line = rp_divide_up(CACHE_LINE, bytes);
    if (pitch > CACHE_LINE && place.neighbours * source->sample_size > 2 * CACHE_LINE)
        for (size_t j = tile->first / LANES % tiles_per_line; j < slice->count; j += tiles_per_line)
            __builtin_prefetch(from + j * pitch + 2 * CACHE_LINE, 0, 2);
}

/* Row-major: takes squares of LANES rows by LANES values, and turns them. The last may overlap its neighbour.
 */
static void load_rows(struct rp_tile *tile, const struct source *source, const struct rp_span *span)
{
    const size_t values = source->slice->count * source->parts, pitch = span->length * source->sample_size;
    const size_t rows = tile->rows, size = source->value_size;
    const uint64_t offset = rp_span_locate(span, tile->first).offset + source->slice->first;
    const char *start = source->start + offset * source->sample_size;
    const bool is_plain = source->value_type == NATIVE_TYPE && rows == LANES;
    vec *data = tile->data;

    for (size_t next = 0; next < values; next += LANES) {
        const size_t j = rp_min(next, values - LANES);
        const char *from = start + j * size;
        if (!is_plain) {
            convert(source->value_type, from, pitch, data + j, 1, rows);
            for (size_t lane = rows; lane < LANES; lane++)
                data[j + lane] = data[j];
        }
        const char *natives = is_plain ? from : (const char *)(data + j);
        const size_t native_pitch = is_plain ? pitch : sizeof(vec);
        vec square[LANES];
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++)
            square[lane] = load_unaligned(natives + lane * native_pitch);
        transpose(square);
        UNROLL
        for (size_t lane = 0; lane < LANES; lane++)
            data[j + lane] = square[lane];
    }
}

/* One value of every lane's row, and how far the next column's is. */
struct cursors {
    const char *at[LANES];
    size_t pitch[LANES];
};

static struct cursors cursors_of(const struct rp_tile *tile, const struct source *source,
                                 const struct rp_span *span, size_t part)
{
    struct rp_row_place places[LANES];
    locate_lanes(tile, span, places);
    struct cursors cursors;
    for (size_t lane = 0; lane < LANES; lane++) {
        const uint64_t offset = places[lane].offset + source->slice->first * places[lane].stride;
        cursors.at[lane] = source->start + offset * source->sample_size + part * source->value_size;
        cursors.pitch[lane] = source->slice->stride * places[lane].stride * source->sample_size;
    }
    return cursors;
}

INLINE void pack(char *to, const struct cursors *cursors, size_t first, size_t count, size_t size)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t pitch = cursors->pitch[lane];
        const char *from = cursors->at[lane] + first * pitch;
        for (size_t j = 0; j < count; j++)
            memcpy(to + (j * LANES + lane) * size, from + j * pitch, size);
    }
}

/* Any other layout: packs a few columns at a time as frames. */
static void load_scattered(vec *to, const struct source *source, const struct cursors *cursors)
{
    enum { COLUMNS = 32 };
    char frames[COLUMNS * LANES * sizeof(double)];
    for (size_t j = 0; j < source->slice->count; j += COLUMNS) {
        const size_t count = rp_min(COLUMNS, source->slice->count - j);
        if (source->value_size == 1)
            pack(frames, cursors, j, count, 1);
        else if (source->value_size == 2)
            pack(frames, cursors, j, count, 2);
        else if (source->value_size == 4)
            pack(frames, cursors, j, count, 4);
        else
            pack(frames, cursors, j, count, 8);
        convert(source->value_type, frames, LANES * source->value_size, to + j * source->parts, source->parts,
                count);
    }
}

/* Of the types that are wider than single precision. */
INLINE double wide_value(enum rp_type type, const void *at)
{
    switch (type) {
    case RP_I32:
        return *(const int32_t *)at;
    case RP_U32:
        return *(const uint32_t *)at;
    case RP_I64:
        return (double)*(const int64_t *)at;
    case RP_U64:
        return (double)*(const uint64_t *)at;
    default:
        return *(const double *)at;
    }
}

static void load_rebased(vec *to, const struct source *source, const struct cursors *cursors)
{
    const enum rp_type type = source->value_type;
    double bases[LANES];
    for (size_t lane = 0; lane < LANES; lane++)
        bases[lane] = wide_value(type, cursors->at[lane]);
    for (size_t j = 0; j < source->slice->count; j++, to += source->parts)
        for (size_t lane = 0; lane < LANES; lane++)
            lanes_of(to)[lane] =
                (real)(wide_value(type, cursors->at[lane] + j * cursors->pitch[lane]) - bases[lane]);
}

void rp_tile_load(struct rp_tile *tile, const struct rp_load *load, const struct rp_view *view)
{
    const size_t parts = rp_type_is_complex(load->type) ? 2 : 1, size = rp_type_size(load->type);
    const enum rp_type value_type = parts == 1 ? load->type : load->type == RP_C64 ? RP_F32 : RP_F64;
    const struct source source = {view->data, &load->slice, value_type, parts, size / parts, size};
    const struct rp_row_place place = rp_span_locate(&view->span, tile->first);

    if (!load->rebase && place.neighbours >= LANES) {
        load_frames(tile, &source, place);
    } else if (!load->rebase && view->span.inner == 1 && load->slice.stride == 1 &&
               load->slice.count * parts >= LANES) {
        load_rows(tile, &source, &view->span);
    } else {
        for (size_t part = 0; part < parts; part++) {
            const struct cursors cursors = cursors_of(tile, &source, &view->span, part);
            (load->rebase ? load_rebased : load_scattered)(tile->data + part, &source, &cursors);
        }
    }
}
