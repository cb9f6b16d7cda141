/* convolve and smooth. Both work in place, a stretch of columns at a time, from a copy of the columns that
 * the stretch reads. So a long row crosses the cache once. */
#include "kernels/cpu/rows/convolve.h"

#include "kernels/cpu/tile/fft.h"
#include "kernels/cpu/tile/operand.h"
#include "kernels/cpu/tile/sum.h"

#define DIRECT_STRETCH ((size_t)256)
#define SUMS_AT_ONCE ((size_t)8)
/* A row this long may have a tile to itself, and then only a long transform fills the lanes. */
#define LONE_ROW 65536
#define LONE_ROW_POINTS 4096

INLINE void gather_taps(vec sums[SUMS_AT_ONCE], const real *taps, size_t begin, size_t end, const real *in,
                        size_t pitch)
{
    for (size_t t = begin; t < end; t++) {
        UNROLL
        for (size_t i = 0; i < SUMS_AT_ONCE; i++)
            sums[i] += taps[t] * load_unaligned(in - t * pitch + i * LANES);
    }
}

static void gather_many_taps(real *out, const real *taps, size_t count, const real *in, size_t pitch)
{
    struct sum totals[SUMS_AT_ONCE] = {0};
    for (size_t t = 0; t < count; t += RP_MOST_DIRECT_TAPS) {
        vec sums[SUMS_AT_ONCE] = {0};
        gather_taps(sums, taps, t, rp_min(t + RP_MOST_DIRECT_TAPS, count), in, pitch);
        UNROLL
        for (size_t i = 0; i < SUMS_AT_ONCE; i++) {
            totals[i].block = sums[i];
            end_block(&totals[i]);
        }
    }
    for (size_t i = 0; i < SUMS_AT_ONCE; i++)
        store_unaligned(out + i * LANES, totals[i].total);
    rp_checkpoint(2.0 * (double)count);
}

void rp_apply_taps(const void *taps, size_t tap_count, const void *in, size_t pitch, void *out, size_t values)
{
    const size_t block = SUMS_AT_ONCE * LANES;
    for (size_t i = 0; i < values && values < block; i++) {
        double sum = 0;
        for (size_t t = 0; t < tap_count; t++)
            sum += (double)((const real *)taps)[t] * *((const real *)in + i - t * pitch);
        ((real *)out)[i] = (real)sum;
    }
    for (size_t next = 0; next < values && values >= block; next += block) {
        const size_t first = rp_min(next, values - block); /* the last may overlap its neighbour */
        if (tap_count > RP_MOST_DIRECT_TAPS) {
            gather_many_taps((real *)out + first, taps, tap_count, (const real *)in + first, pitch);
            continue;
        }
        vec sums[SUMS_AT_ONCE] = {0};
        gather_taps(sums, taps, 0, tap_count, (const real *)in + first, pitch);
        UNROLL
        for (size_t i = 0; i < SUMS_AT_ONCE; i++)
            store_unaligned((real *)out + first + i * LANES, sums[i]);
    }
}

/* A row's way through the spare buffer. `window` holds the taps - 1 + stretch columns that make a stretch,
 * with zeros for those beyond the row's ends. */
struct slider {
    size_t taps, stretch, parts, length;
    vec *row, *window;
    vec *out;       /* the stretch at hand */
    size_t columns; /* that it has */
};

static size_t window_room(size_t taps, size_t stretch, const struct rp_form *form)
{
    return (taps - 1 + stretch) * parts_of(form);
}

static struct slider slider_of(const struct rp_step *step, struct rp_tile *tile, size_t taps, size_t stretch)
{
    return (struct slider){taps,       stretch,     parts_of(&step->out), step->in.length,
                           tile->data, tile->spare, .out = tile->data};
}

/* Moves on to the next stretch. False at the row's end. */
static bool slide(struct slider *slider)
{
    const size_t parts = slider->parts, behind = slider->taps / 2 * parts;
    const size_t size = (slider->taps - 1 + slider->stretch) * parts - behind;
    slider->out += slider->columns * parts;
    const size_t left = slider->length * parts - (size_t)(slider->out - slider->row),
                 held = rp_min(left, size);
    if (!left)
        return false;
    if (slider->columns)
        memmove(slider->window, slider->window + slider->columns * parts, behind * sizeof(vec));
    else
        memset(slider->window, 0, behind * sizeof(vec));
    memcpy(slider->window + behind, slider->out, held * sizeof(vec));
    memset(slider->window + behind + held, 0, (size - held) * sizeof(vec));
    slider->columns = rp_min(slider->stretch, left / parts);
    rp_checkpoint((double)(slider->columns * rp_min(slider->taps, RP_MOST_DIRECT_TAPS)) / 4);
    return true;
}

static size_t direct_stretch(const struct rp_step *step)
{
    return rp_min(step->in.length, DIRECT_STRETCH);
}

static void by_shared_taps(const struct rp_step *step, struct rp_tile *tile, const real *taps, size_t count)
{
    const struct rp_variant *widest = rp_cpu_program_of(tile->chunk)->widest;
    struct slider at = slider_of(step, tile, count, direct_stretch(step));
    while (slide(&at))
        widest->apply_taps(taps, count, at.window + (count - 1) * at.parts, at.parts * LANES, at.out,
                           at.columns * at.parts * LANES);
}

/* Taps that are complex, or each row's own. */
static void by_any_taps(const struct rp_step *step, struct rp_tile *tile)
{
    const size_t count = step->convolution.count;
    vec held[2 * RP_MOST_DIRECT_TAPS];
    const struct rp_columns taps = rp_operand_columns(tile, &step->operand, held);
    struct slider at = slider_of(step, tile, count, direct_stretch(step));
    while (slide(&at)) {
        for (size_t j = 0; j < at.columns && step->operand.is_complex; j++) {
            cvec sum = {0};
            for (size_t t = 0; t < count; t++)
                sum = plus(sum, product(complex_at(taps, t), ((const cvec *)at.window)[j + count - 1 - t]));
            ((cvec *)at.out)[j] = sum;
        }
        for (size_t i = 0; i < at.columns * at.parts && !step->operand.is_complex; i++) {
            vec sum = {0};
            for (size_t t = 0; t < count; t++)
                sum += real_at(taps, t) * at.window[i + (count - 1 - t) * at.parts];
            at.out[i] = sum;
        }
    }
}

struct convolution_tables {
    /* For overlap-save: the transform of a block, and the vectors in each of its three buffers. */
    const struct rp_fft *fft;
    size_t buffer_room;
    real taps[]; /* if the chain lists them */
};

/* Two blocks of a real row go as one complex block. */
static size_t fft_stretch(const struct rp_step *step, size_t points)
{
    return (points - (step->convolution.count - 1)) * (step->out.is_complex ? 1 : 2);
}

/* The length that takes the least work: two transforms for each stretch, and one for the taps. */
static size_t block_points(const struct rp_step *step)
{
    size_t points = rp_max(step->convolution.count, step->in.length < LONE_ROW ? 0 : LONE_ROW_POINTS),
           best = 0;
    double least = INFINITY;
    for (size_t stretches = SIZE_MAX; stretches > 1; points++) {
        points = rp_quick_transform_length(points);
        stretches = rp_divide_up(step->in.length, fft_stretch(step, points));
        const double work = (2 * (double)stretches + 1) * (double)points * log2((double)points);
        best = work < least ? points : best;
        least = fmin(least, work);
    }
    return best;
}

static void prepare_convolve(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_step *step = stage->step;
    const struct rp_convolution *convolution = &step->convolution;
    const size_t listed = convolution->taps ? convolution->count : 0, room = program->room;
    const size_t points = step->transform.n ? block_points(step) : 0;
    const size_t stretch = points ? fft_stretch(step, points) : direct_stretch(step);
    program->room = 0;
    const struct rp_fft *fft = points ? rp_fft_make(program, points, false) : NULL;
    const size_t buffer_room = program->room;
    program->room = rp_max(room, window_room(convolution->count, stretch, &step->out) + 3 * buffer_room);

    struct convolution_tables *tables = rp_cpu_program_keep(program, sizeof *tables + listed * sizeof(real));
    if (!tables)
        return;
    tables->fft = fft;
    tables->buffer_room = buffer_room;
    for (size_t t = 0; t < listed; t++)
        tables->taps[t] = (real)convolution->taps[t];
    stage->tables = tables;
}

/* Their spectrum, over its length, and in the transform's own order. */
static void transform_taps(const struct rp_stage *stage, const struct rp_tile *tile, cvec *response,
                           cvec *spare)
{
    const struct rp_step *step = stage->step;
    const struct convolution_tables *tables = stage->tables;
    const struct rp_fft *fft = suited(tables->fft);
    const size_t count = step->convolution.count;
    const vec scale = splat((real)(1 / (double)fft->length));
    if (step->operand.source)
        rp_operand_columns(tile, &step->operand, (vec *)response);
    for (size_t t = 0; t < count && !step->operand.source; t++)
        ((vec *)response)[t] = splat(tables->taps[t]);
    make_complex((vec *)response, &(struct rp_form){.is_complex = step->operand.is_complex}, count);
    EACH_POINT (t, 0, count)
        response[t] = scaled(response[t], scale);
    memset(response + count, 0, (fft->length - count) * sizeof *response);
    rp_fft_run(fft, response, spare);
}

/* The inverse transform is the forward one between two conjugations. */
static void by_fft(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const struct convolution_tables *tables = stage->tables;
    const struct rp_fft *fft = suited(tables->fft);
    const size_t points = fft->length, overlap = step->convolution.count - 1, block = points - overlap;
    const uint32_t *places = fft->places, *kept = places + overlap;
    struct slider at = slider_of(step, tile, overlap + 1, fft_stretch(step, points));
    vec *buffers = at.window + window_room(at.taps, at.stretch, &step->out);
    cvec *response = (cvec *)buffers, *z = (cvec *)(buffers + tables->buffer_room),
         *bins = (cvec *)(buffers + 2 * tables->buffer_room);
    transform_taps(stage, tile, response, z);
    while (slide(&at)) {
        const vec *second = at.window + (step->out.is_complex ? 1 : block);
        EACH_POINT (j, 0, points)
            z[j] = (cvec){at.window[j * at.parts], second[j * at.parts]};
        rp_fft_run(fft, z, bins);
        EACH_POINT (k, 0, points)
            bins[k] = conjugate(product(z[places[k]], response[places[k]]));
        rp_fft_run(fft, bins, z);
        if (step->out.is_complex) {
            EACH_POINT (j, 0, at.columns)
                ((cvec *)at.out)[j] = conjugate(bins[kept[j]]);
            continue;
        }
        EACH_POINT (j, 0, rp_min(at.columns, block))
            at.out[j] = bins[kept[j]].re;
        EACH_POINT (j, block, at.columns)
            at.out[j] = -bins[kept[j - block]].im;
    }
}

static void convolve(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const struct convolution_tables *tables = stage->tables;
    if (step->out.is_complex)
        make_complex(tile->data, &step->in, step->in.length);
    if (tables->fft)
        by_fft(stage, tile);
    else if (step->operand.is_complex || step->operand.source == RP_STREAMED)
        by_any_taps(step, tile);
    else
        by_shared_taps(step, tile, step->operand.source ? shared_values(tile, &step->operand) : tables->taps,
                       step->convolution.count);
}

static void prepare_smooth(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_step *step = stage->step;
    const struct rp_smoothing smoothing = step->smoothing;
    program->room = rp_max(program->room, window_room(smoothing.size, direct_stretch(step), &step->out));
    real *table = rp_cpu_program_keep(program, rp_smoothing_table_length(smoothing) * sizeof *table);
    for (unsigned j = 0; table && j < smoothing.size; j++) {
        double column[RP_MOST_SMOOTHING_ORDER + 2];
        rp_smoothing_column(smoothing, j, column, 1);
        for (size_t k = 0; k < smoothing.order + 2; k++)
            table[k * smoothing.size + j] = (real)column[k];
    }
    stage->tables = table;
}

/* Within half a window of an end, the result is the polynomial of the window at that end. */
static void smooth(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t size = stage->step->smoothing.size, terms = stage->step->smoothing.order + 1;
    const real *taps = stage->tables, *polynomials = taps + size;
    vec *const windows[2] = {tile->data, tile->data + stage->step->in.length - size};
    vec fits[2][RP_MOST_SMOOTHING_ORDER + 1];
    for (size_t end = 0; end < 2; end++)
        for (size_t k = 0; k < terms; k++)
            fits[end][k] = SUM_OVER(j, size, polynomials[k * size + j] * windows[end][j]);
    by_shared_taps(stage->step, tile, taps, size);
    for (size_t j = 0; j < size; j++) {
        const size_t end = j > size / 2;
        vec sum = {0};
        for (size_t k = 0; k < terms; k++)
            sum += polynomials[k * size + j] * fits[end][k];
        if (j != size / 2)
            windows[end][j] = sum;
    }
}

const struct rp_cpu_kernel KERNEL(convolve) = {prepare_convolve, convolve};
const struct rp_cpu_kernel KERNEL(smooth) = {prepare_smooth, smooth};
