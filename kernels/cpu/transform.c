/* The operations that are made of the FFT. */
#include "kernels/cpu/fft.h"

struct real_transform {
    const struct rp_fft *fft;
    /* For an even n: the pairs of bins (k, n/2 - k) that later steps read, and -i/2 times the nth roots of
     * unity. */
    size_t first_pair, last_pair;
    struct factor twiddles[];
};

/* A slice that comes next, as in the band job, spares the work on the bins that it drops. */
static void choose_pairs(struct real_transform *transform, const struct rp_plan *plan,
                         const struct rp_step *step)
{
    const size_t half = step->transform.n / 2;
    size_t low = 0, high = half;
    if (step + 1 < plan->steps + plan->step_count && step[1].kernel == RP_KERNEL_SLICE) {
        low = step[1].slice.first;
        high = low + (step[1].slice.count - 1) * step[1].slice.stride;
    }
    transform->first_pair = rp_max(1, rp_min(low, half - high));
    transform->last_pair = rp_min(half / 2, rp_min(high, half - low));
}

static bool prepare_rfft(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const size_t n = stage->step->transform.n, pairs = n % 2 ? 0 : n / 4 + 1;
    struct real_transform *transform =
        rp_cpu_program_keep(program, sizeof *transform + pairs * sizeof(struct factor));
    if (!transform)
        return false;
    for (size_t k = 0; k < pairs; k++) {
        const struct factor root = rp_fft_root(k, n);
        transform->twiddles[k] = (struct factor){root.im / 2, -root.re / 2};
    }
    choose_pairs(transform, program->base.plan, stage->step);
    transform->fft = n % 2 ? rp_fft_make(program, n, true) : rp_fft_make(program, n / 2, false);
    stage->tables = transform;
    return transform->fft;
}

/* The row is read as n/2 complex points, whose transform holds those of the even and the odd samples. */
static void rfft_of_even(const struct real_transform *transform, struct rp_tile *tile)
{
    const size_t half = transform->fft->length, last = transform->last_pair;
    const uint32_t *places = transform->fft->places;
    cvec *z = (cvec *)tile->data, *bins = (cvec *)tile->spare;
    rp_fft_run(transform->fft, z, bins);
    bins[0] = (cvec){z[0].re + z[0].im, splat(0)};
    bins[half] = (cvec){z[0].re - z[0].im, splat(0)};
    for (size_t k = transform->first_pair; k <= last; k++) {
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
    for (size_t j = 0; j < fft->length; j++)
        z[j] = (cvec){tile->data[j], splat(0)};
    rp_fft_run(fft, z, bins);
    bins[0] = (cvec){z[0].re, splat(0)};
    for (size_t k = 1; k < fft->bins; k++) {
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
        rfft_of_odd(transform->fft, tile);
    else
        rfft_of_even(transform, tile);
    if (stage->step->transform.zero_dc)
        tile->data[0] = tile->data[1] = absolute(tile->data[0]) * 0;
}

const struct rp_operation OPERATION(rfft) = {prepare_rfft, rfft};
