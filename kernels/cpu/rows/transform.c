/* The operations that are made of the FFT. */
#include "kernels/cpu/tile/fft.h"

struct real_transform {
    const struct rp_fft *fft;
    /* For an even n: the pairs of bins (k, n/2 - k) that later steps read, and -i/2 times the nth roots of
     * unity. */
    size_t first_pair, last_pair;
    struct factor twiddles[];
};

/* A slice that follows rfft, as in the band job, spares the work on the bins that it drops. */
static void choose_pairs(struct real_transform *transform, const struct rp_plan *plan,
                         const struct rp_step *step)
{
    const size_t half = step->transform.n / 2;
    size_t low = 0, high = half;
    if (step->kernel == RP_KERNEL_RFFT && step + 1 < plan->steps + plan->step_count &&
        step[1].kernel == RP_KERNEL_SLICE) {
        low = step[1].slice.first;
        high = low + (step[1].slice.count - 1) * step[1].slice.stride;
    }
    transform->first_pair = rp_max(1, rp_min(low, half - high));
    transform->last_pair = rp_min(half / 2, rp_min(high, half - low));
}

static size_t pair_count(const struct real_transform *transform)
{
    return transform->last_pair + 1 - rp_min(transform->first_pair, transform->last_pair + 1);
}

/* The complex transform that does a step's. Its length is 0 if the step is no transform. */
struct points {
    size_t length;
    bool is_real;
};

static bool is_of_real(const struct rp_step *step)
{
    return step->kernel == RP_KERNEL_RFFT || step->kernel == RP_KERNEL_IRFFT ||
           (!step->in.is_complex && step->kernel != RP_KERNEL_HILBERT);
}

static struct points points_of(const struct rp_step *step)
{
    if (step->kernel != RP_KERNEL_RFFT && step->kernel != RP_KERNEL_IRFFT && step->kernel != RP_KERNEL_FFT &&
        step->kernel != RP_KERNEL_IFFT && step->kernel != RP_KERNEL_HILBERT)
        return (struct points){0};
    const size_t n = step->transform.n;
    if (!is_of_real(step))
        return (struct points){n, false};
    return n % 2 ? (struct points){n, step->kernel != RP_KERNEL_IRFFT} : (struct points){n / 2, false};
}

static const struct rp_fft *fft_of(const struct rp_stage *stage)
{
    const struct real_transform *transform = stage->tables;
    return transform && is_of_real(stage->step) ? transform->fft : stage->tables;
}

/* Steps of one length share their tables, as a transform and its inverse do. */
static const struct rp_fft *find_or_make_fft(struct rp_cpu_program *program, const struct rp_stage *stage)
{
    const struct points wanted = points_of(stage->step);
    for (const struct rp_stage *earlier = program->stages; earlier < stage; earlier++) {
        const struct points made = points_of(earlier->step);
        if (made.length == wanted.length && made.is_real == wanted.is_real)
            return fft_of(earlier);
    }
    return rp_fft_make(program, wanted.length, wanted.is_real);
}

/* Either way between n real samples and their bins. */
static void prepare_real(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const size_t n = stage->step->transform.n, pairs = n % 2 ? 0 : n / 4 + 1;
    program->room = rp_max(program->room, n + 2);
    const struct rp_fft *fft = find_or_make_fft(program, stage);
    struct real_transform *transform =
        rp_cpu_program_keep(program, sizeof *transform + pairs * sizeof(struct factor));
    if (!transform)
        return;
    for (size_t k = 0; k < pairs; k++) {
        const struct factor root = rp_fft_root(k, n);
        transform->twiddles[k] = (struct factor){root.im / 2, -root.re / 2};
    }
    choose_pairs(transform, program->base.plan, stage->step);
    if (stage->step->kernel != RP_KERNEL_IRFFT && n % 2 == 0)
        program->prefetched += 2 * pair_count(transform);
    transform->fft = fft;
    stage->tables = transform;
}

/* The row is read as n/2 complex points, whose transform holds those of the even and the odd samples. */
static void rfft_of_even(const struct real_transform *transform, struct rp_tile *tile)
{
    const struct rp_fft *fft = suited(transform->fft);
    const size_t half = fft->length, last = transform->last_pair;
    const uint32_t *places = fft->places;
    cvec *z = (cvec *)tile->data, *bins = (cvec *)tile->spare;
    rp_fft_run(fft, z, bins);
    bins[0] = (cvec){z[0].re + z[0].im, splat(0)};
    bins[half] = (cvec){z[0].re - z[0].im, splat(0)};
    const char *ahead = bytes_ahead(tile->ahead, pair_count(transform) * sizeof(cvec), bins);
    EACH_POINT (k, transform->first_pair, last + 1) {
        UNROLL
        for (size_t at = 0; at < sizeof(cvec); at += CACHE_LINE)
            prefetch(ahead + at);
        ahead += sizeof(cvec);
        const cvec a = z[places[k]], b = conjugate(z[places[half - k]]);
        const cvec even = scaled(plus(a, b), splat((real)0.5)),
                   odd = times(minus(a, b), transform->twiddles[k]);
        bins[k] = plus(even, odd);
        bins[half - k] = (cvec){even.re - odd.re, odd.im - even.im};
    }
    swap_buffers(tile);
}

static void rfft_of_odd(const struct rp_fft *fft, struct rp_tile *tile)
{
    cvec *z = (cvec *)tile->spare, *bins = (cvec *)tile->data;
    rp_fft_run_real(fft, tile->data, z);
    bins[0] = (cvec){z[0].re, splat(0)};
    EACH_POINT (k, 1, fft->bins) {
        const cvec bin = z[fft->places[k] & ~FFT_MIRRORED];
        bins[k] = (cvec){bin.re, bin.im * (real)(fft->places[k] & FFT_MIRRORED ? -1 : 1)};
    }
}

static void rfft(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct real_transform *transform = stage->tables;
    const size_t length = stage->step->in.length, n = stage->step->transform.n;
    if (n > length)
        memset(tile->data + length, 0, (n - length) * sizeof(vec));
    if (n % 2)
        rfft_of_odd(suited(transform->fft), tile);
    else
        rfft_of_even(transform, tile);
    if (stage->step->transform.zero_dc)
        tile->data[0] = tile->data[1] = absolute(tile->data[0]) * 0;
}

/* Cuts or pads the row to `count` complex points. */
static cvec *take_points(const struct rp_form *in, struct rp_tile *tile, size_t count)
{
    const size_t given = rp_min(in->length, count);
    cvec *z = (cvec *)tile->data;
    make_complex(tile->data, in, given);
    memset(z + given, 0, (count - given) * sizeof *z);
    return z;
}

static void prepare_fft(struct rp_cpu_program *program, struct rp_stage *stage)
{
    if (is_of_real(stage->step))
        prepare_real(program, stage);
    else
        stage->tables = find_or_make_fft(program, stage);
}

static void fft_of_real(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t n = stage->step->transform.n;
    rfft(stage, tile);
    cvec *bins = (cvec *)tile->data;
    for (size_t k = n / 2 + 1; k < n; k++)
        bins[k] = conjugate(bins[n - k]);
}

static void fft_of_complex(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_fft *fft = suited(stage->tables);
    cvec *z = take_points(&stage->step->in, tile, fft->length), *bins = (cvec *)tile->spare;
    rp_fft_run(fft, z, bins);
    EACH_POINT (k, 0, fft->length)
        bins[k] = z[fft->places[k]];
    if (stage->step->transform.zero_dc)
        bins[0].re = bins[0].im = absolute(bins[0].re) * 0 + absolute(bins[0].im) * 0;
    swap_buffers(tile);
}

static void forward(const struct rp_stage *stage, struct rp_tile *tile)
{
    (stage->step->in.is_complex ? fft_of_complex : fft_of_real)(stage, tile);
}

/* The inverse transform is the forward one read backwards, over n. */
static void inverse(const struct rp_stage *stage, struct rp_tile *tile)
{
    const size_t n = stage->step->transform.n;
    const vec scale = splat((real)(1 / (double)n));
    forward(stage, tile);
    cvec *z = (cvec *)tile->data;
    z[0] = scaled(z[0], scale);
    for (size_t j = 1; j <= n / 2; j++) {
        const cvec low = z[j], high = z[n - j];
        z[j] = scaled(high, scale);
        z[n - j] = scaled(low, scale);
    }
}

/* Undoes rfft_of_even. The points go in backwards, so that the forward transform inverts. */
static void irfft_of_even(const struct real_transform *transform, cvec *z, cvec *samples)
{
    const struct rp_fft *fft = suited(transform->fft);
    const size_t half = fft->length;
    const uint32_t *places = fft->places;
    z[0] = scaled((cvec){z[0].re + z[half].re, z[0].re - z[half].re}, splat((real)0.5));
    for (size_t k = 1; k <= half / 2; k++) {
        const struct factor back = {transform->twiddles[k].re, -transform->twiddles[k].im};
        const cvec a = z[k], b = conjugate(z[half - k]);
        const cvec even = scaled(plus(a, b), splat((real)0.5)), odd = times(minus(a, b), back);
        z[half - k] = plus(even, odd);
        z[k] = (cvec){even.re - odd.re, odd.im - even.im};
    }
    rp_fft_run(fft, z, samples);
    const vec scale = splat((real)(1 / (double)half));
    EACH_POINT (j, 0, half)
        samples[j] = scaled(z[places[j]], scale);
}

static void irfft_of_odd(const struct rp_fft *fft, cvec *z, vec *samples)
{
    const size_t n = fft->length;
    z[0].im = splat(0);
    for (size_t k = 1; k <= n / 2; k++) {
        z[n - k] = z[k];
        z[k].im = -z[k].im;
    }
    rp_fft_run(fft, z, (cvec *)samples);
    const real scale = (real)(1 / (double)n);
    EACH_POINT (j, 0, n)
        samples[j] = z[fft->places[j]].re * scale;
}

static void irfft(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct real_transform *transform = stage->tables;
    const size_t n = stage->step->transform.n;
    cvec *bins = take_points(&stage->step->in, tile, n / 2 + 1);
    if (n % 2)
        irfft_of_odd(suited(transform->fft), bins, tile->spare);
    else
        irfft_of_even(transform, bins, (cvec *)tile->spare);
    swap_buffers(tile);
}

/* Positive frequencies are doubled and negative ones dropped. The bins go back in backwards, so that the
 * forward transform inverts. */
static void hilbert(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_fft *fft = suited(stage->tables);
    const size_t n = fft->length;
    const vec scale = splat((real)(1 / (double)n));
    cvec *z = take_points(&stage->step->in, tile, n), *bins = (cvec *)tile->spare;
    rp_fft_run(fft, z, bins);
    memset(bins, 0, (n - n / 2) * sizeof *bins);
    bins[0] = scaled(z[fft->places[0]], scale);
    EACH_POINT (k, 1, n / 2 + 1)
        bins[n - k] = scaled(z[fft->places[k]], 2 * k == n ? scale : 2 * scale);
    rp_fft_run(fft, bins, z);
    EACH_POINT (j, 0, n)
        z[j] = bins[fft->places[j]];
}

const struct rp_cpu_kernel KERNEL(rfft) = {prepare_real, rfft};
const struct rp_cpu_kernel KERNEL(irfft) = {prepare_real, irfft};
const struct rp_cpu_kernel KERNEL(fft) = {prepare_fft, forward};
const struct rp_cpu_kernel KERNEL(ifft) = {prepare_fft, inverse};
const struct rp_cpu_kernel KERNEL(hilbert) = {prepare_fft, hilbert};
