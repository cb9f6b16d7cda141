/* Factors a length and makes its tables. They suit every width of vector, so meson builds this file with the
 * scalar variants alone.
 *
 * While a program is being measured, every table is NULL. So each function first asks for all of its own. */
#include <string.h>

#include "kernels/cpu/tile/fft.h"

/* A shorter transform is never left to one lane for being long, nor worth a grid. */
#define SHORTEST_GRID 4096
#define NARROWEST_VECTOR_BYTES 16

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
    for (size_t radix = 3; radix <= RP_LARGEST_RADIX; radix += 2)
        while (rest % radix == 0)
            add_pass(fft, radix, &rest);
    return rest == 1;
}

static void make_twiddles(struct rp_cpu_program *program, struct rp_fft_pass *pass)
{
    const size_t radix = pass->radix, half = radix / 2;
    struct factor *next =
        rp_cpu_program_keep(program, (half * half + (radix - 1) * pass->stride) * sizeof *next);
    if (!next)
        return;
    pass->roots = next;
    for (size_t q = 1; q <= half; q++)
        for (size_t j = 1; j <= half; j++)
            *next++ = rp_fft_root(j * q, radix);
    pass->twiddles = next;
    for (size_t k = 0; k < pass->stride; k++)
        for (size_t q = 1; q < radix; q++)
            *next++ = rp_fft_root(q * k, radix * pass->stride);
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

static void make_passes(struct rp_cpu_program *program, struct rp_fft *fft)
{
    for (size_t each = 0; each < fft->pass_count; each++)
        make_twiddles(program, &fft->passes[each]);
    uint32_t *places = rp_cpu_program_keep(program, fft->length * sizeof *places);
    if (!places)
        return;
    reverse_digits(fft, places);
    if (fft->is_real)
        mirror_places(fft, places);
    fft->places = places;
}

static const uint32_t *places_in_order(struct rp_cpu_program *program, size_t bins)
{
    uint32_t *places = rp_cpu_program_keep(program, bins * sizeof *places);
    for (size_t k = 0; places && k < bins; k++)
        places[k] = (uint32_t)k;
    return places;
}

/* That of the squarest grid, or 0 where there is to be none. */
static size_t grid_height(const struct rp_cpu_program *program, size_t length)
{
    if (length < SHORTEST_GRID || !program->widest->run_grid)
        return 0;
    size_t height = (size_t)sqrt((double)length);
    while (length % height)
        height--;
    return height >= program->widest->lanes ? height : 0;
}

/* As jk = (j^2 + k^2 - (k - j)^2) / 2, a transform is a convolution between two products with a chirp. */
static void make_bluestein(struct rp_cpu_program *program, struct rp_fft *fft)
{
    const size_t n = fft->length, m = rp_quick_transform_length(n + fft->bins - 1);
    fft->padded = rp_fft_make(program, m, false);
    /* A grid leaves its bins in order too, so its places serve. */
    const bool has_grid = grid_height(program, m);
    const uint32_t *places = has_grid ? NULL : places_in_order(program, fft->bins);
    struct factor *chirp = rp_cpu_program_keep(program, n * sizeof *chirp);
    struct factor *filter = rp_cpu_program_keep(program, m * sizeof *filter);
    cvec *response = program->setup; /* and then its spare */
    program->setup_bytes = rp_max(program->setup_bytes, (m + program->room / 2) * sizeof *response);
    if (!filter)
        return;

    memset(response, 0, m * sizeof *response);
    for (uint64_t j = 0; j < n; j++) {
        chirp[j] = rp_fft_root(j * j % (2 * n), 2 * n);
        response[j ? m - j : 0] = (cvec){chirp[j].re, -chirp[j].im};
        if (j < fft->bins)
            response[j] = (cvec){chirp[j].re, -chirp[j].im};
    }
    const struct rp_fft *padded = suited(fft->padded);
    rp_fft_run(padded, response, response + m);
    for (size_t k = 0; k < m; k++) {
        const cvec bin = response[padded->places[k]];
        filter[k] = (struct factor){(real)(bin.re / (double)m), (real)(bin.im / (double)m)};
    }
    fft->places = has_grid ? padded->places : places;
    fft->chirp = chirp;
    fft->filter = filter;
}

/* By a grid of this height, unless it is 0. */
static struct rp_fft *make_form(struct rp_cpu_program *program, size_t length, bool is_real, size_t height);

static void make_grid(struct rp_cpu_program *program, struct rp_fft *fft, size_t height)
{
    const size_t n = fft->length, lanes = program->widest->lanes;
    const size_t width = n / height, tiles = rp_divide_up(width, lanes);
    const size_t spare = 2 * (lanes * height + rp_round_up(height, lanes) * width) + CACHE_LINE;
    program->room = rp_max(program->room, spare);
    fft->places = places_in_order(program, fft->bins);
    const struct rp_fft *column = make_form(program, height, false, 0);
    const struct rp_fft *line = make_form(program, width, false, 0);
    struct factor *of_tile = rp_cpu_program_keep(program, tiles * height * sizeof *of_tile);
    real *of_lanes = rp_cpu_program_keep(program, 2 * lanes * height * sizeof *of_lanes);
    struct rp_fft_grid *grid = rp_cpu_program_keep(program, sizeof *grid);
    if (!grid)
        return;

    *grid = (struct rp_fft_grid){column, line, of_tile, of_lanes, program->widest->run_grid};
    for (size_t tile = 0; tile < tiles; tile++)
        for (size_t k = 0; k < height; k++)
            *of_tile++ = rp_fft_root(k * rp_min(tile * lanes, width - lanes), n);
    for (size_t k = 0; k < height; k++, of_lanes += 2 * lanes) {
        for (size_t lane = 0; lane < lanes; lane++) {
            const struct factor root = rp_fft_root(k * lane, n);
            of_lanes[lane] = root.re;
            of_lanes[lanes + lane] = root.im;
        }
    }
    fft->grid = grid;
}

static struct rp_fft *make_form(struct rp_cpu_program *program, size_t length, bool is_real, size_t height)
{
    struct rp_fft fft = {.length = length, .bins = is_real ? length / 2 + 1 : length, .is_real = is_real};
    program->room = rp_max(program->room, 2 * length);
    if (height)
        make_grid(program, &fft, height);
    else if (choose_passes(&fft))
        make_passes(program, &fft);
    else
        make_bluestein(program, &fft);

    struct rp_fft *kept = rp_cpu_program_keep(program, sizeof *kept);
    if (kept)
        *kept = fft;
    return kept;
}

const struct rp_fft *rp_fft_make(struct rp_cpu_program *program, size_t length, bool is_real)
{
    const size_t height =
        choose_passes(&(struct rp_fft){.length = length}) ? grid_height(program, length) : 0;
    if (!height)
        return make_form(program, length, is_real, 0);
    const struct rp_fft *by_grid = make_form(program, length, is_real, height);
    /* Past this, not even the narrowest vectors fit a thread's scratch. */
    if (2 * (2 * length) * NARROWEST_VECTOR_BYTES > RP_CPU_SCRATCH_BYTES)
        return by_grid;
    struct rp_fft *fft = make_form(program, length, is_real, 0);
    if (fft)
        fft->on_one_lane = by_grid;
    return fft;
}
