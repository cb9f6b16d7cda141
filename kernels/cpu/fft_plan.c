/* Factors a length and makes its tables. They suit every width of vector, so meson builds this file with the
 * scalar variants alone. */
#include <stdlib.h>

#include "kernels/cpu/fft.h"

struct factor rp_fft_root(uint64_t k, uint64_t n)
{
    /* Whole quarter turns come off in integers, which keeps the angle small and the axes exact. */
    const uint64_t quarters = (4 * k + n / 2) / n;
    const double rest = M_PI_2 * (double)(int64_t)(4 * k - quarters * n) / (double)n;
    const real c = (real)cos(rest), s = (real)sin(rest);
    const struct factor turned[] = {{c, -s}, {-s, -c}, {-c, s}, {s, c}};
    return turned[quarters % 4];
}

static void add_pass(struct rp_fft *fft, size_t radix, size_t *rest)
{
    *rest /= radix;
    fft->passes[fft->pass_count++] = (struct rp_fft_pass){.radix = radix, .stride = *rest};
}

/* False when a prime factor is too large. */
static bool choose_passes(struct rp_fft *fft)
{
    size_t rest = fft->length;
    unsigned twos = (unsigned)__builtin_ctzll(rest);
    while (twos > 0) {
        const unsigned taken = twos == 4 ? 2 : (unsigned)rp_min(twos, 3); /* 4 x 4 beats 8 x 2 */
        add_pass(fft, (size_t)1 << taken, &rest);
        twos -= taken;
    }
    for (size_t radix = 3; radix <= FFT_LARGEST_RADIX; radix += 2)
        while (rest % radix == 0)
            add_pass(fft, radix, &rest);
    return rest == 1;
}

static bool make_twiddles(struct rp_cpu_program *program, struct rp_fft_pass *pass)
{
    const size_t radix = pass->radix;
    struct factor *next = rp_cpu_program_keep(program, (radix + (radix - 1) * pass->stride) * sizeof *next);
    if (!next)
        return false;
    pass->roots = next;
    for (size_t q = 0; q < radix; q++)
        *next++ = rp_fft_root(q, radix);
    pass->twiddles = next;
    for (size_t k = 0; k < pass->stride; k++)
        for (size_t q = 1; q < radix; q++)
            *next++ = rp_fft_root(q * k, radix * pass->stride);
    return true;
}

/* A bin's place is its number with the digits reversed. */
static void reverse_digits(const struct rp_fft *fft, uint32_t *places)
{
    size_t known = 1;
    for (size_t each = 0; each < fft->pass_count; each++) {
        const struct rp_fft_pass *pass = &fft->passes[each];
        for (size_t digit = 1; digit < pass->radix; digit++)
            for (size_t k = 0; k < known; k++)
                places[digit * known + k] = places[k] + (uint32_t)(digit * pass->stride);
        known *= pass->radix;
    }
}

/* Real input skips the blocks that mirror others: the bins whose lowest digit but for zeros is in the upper
 * half. */
static void mirror_places(const struct rp_fft *fft, uint32_t *places)
{
    for (size_t k = 1; k < fft->bins; k++) {
        const struct rp_fft_pass *pass = fft->passes;
        size_t digits = k;
        for (; digits % pass->radix == 0; pass++)
            digits /= pass->radix;
        if (digits % pass->radix > pass->radix / 2)
            places[k] = places[fft->length - k] | FFT_MIRRORED;
    }
}

/* The first length from `least` on that the quickest butterflies cover. */
static size_t smooth_length(size_t least)
{
    size_t best = SIZE_MAX;
    for (size_t fives = 1; fives <= 25; fives *= 5) {
        for (size_t threes = 1; threes <= 9; threes *= 3) {
            size_t length = fives * threes;
            while (length < least)
                length *= 2;
            best = rp_min(best, length);
        }
    }
    return best;
}

/* As jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution between two products with a chirp. */
static bool make_bluestein(struct rp_cpu_program *program, struct rp_fft *fft)
{
    const size_t n = fft->length, m = smooth_length(n + fft->bins - 1);
    const struct rp_fft *padded = fft->padded = rp_fft_make(program, m, false);
    struct factor *chirp = rp_cpu_program_keep(program, n * sizeof *chirp);
    struct factor *filter = rp_cpu_program_keep(program, m * sizeof *filter);
    cvec *response = calloc(m, sizeof *response);
    if (!padded || !chirp || !filter || !response) {
        free(response);
        return false;
    }
    for (uint64_t j = 0; j < n; j++) {
        chirp[j] = rp_fft_root(j * j % (2 * n), 2 * n);
        response[j ? m - j : 0] = (cvec){chirp[j].re, -chirp[j].im};
        if (j < fft->bins)
            response[j] = (cvec){chirp[j].re, -chirp[j].im};
    }
    rp_fft_run(padded, response, NULL);
    for (size_t k = 0; k < m; k++) {
        const cvec bin = response[padded->places[k]];
        filter[k] = (struct factor){(real)(bin.re / (double)m), (real)(bin.im / (double)m)};
    }
    free(response);
    fft->chirp = chirp;
    fft->filter = filter;
    return true;
}

const struct rp_fft *rp_fft_make(struct rp_cpu_program *program, size_t length, bool is_real)
{
    struct rp_fft *fft = rp_cpu_program_keep(program, sizeof *fft);
    uint32_t *places = rp_cpu_program_keep(program, length * sizeof *places);
    if (!fft || !places)
        return NULL;
    *fft = (struct rp_fft){
        .length = length,
        .bins = is_real ? length / 2 + 1 : length,
        .is_real = is_real,
        .places = places,
    };
    program->room = rp_max(program->room, 2 * length);

    if (!choose_passes(fft)) {
        for (size_t k = 0; k < fft->bins; k++)
            places[k] = (uint32_t)k;
        return make_bluestein(program, fft) ? fft : NULL;
    }
    for (size_t each = 0; each < fft->pass_count; each++)
        if (!make_twiddles(program, &fft->passes[each]))
            return NULL;
    reverse_digits(fft, places);
    if (is_real)
        mirror_places(fft, places);
    return fft;
}
