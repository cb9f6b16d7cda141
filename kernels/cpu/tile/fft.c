/* The butterflies, and the order in which they are run. */
#include "kernels/cpu/tile/fft.h"

/* Larger blocks are taken depth first, so that most passes find their points in the nearest cache. */
#define CACHED_BYTES (16 * RP_KIB)

/* Where a butterfly's points lie, and what its outputs are multiplied by, if anything. */
struct legs {
    cvec *points;
    size_t stride;
    const struct factor *twiddles;
    bool is_twiddled;
    /* Real points lie apart from the outputs, of which the first is real again and the upper
     * half unwanted. */
    bool is_real;
    vec *reals;
};

INLINE cvec take(struct legs legs, size_t q)
{
    return legs.is_real ? (cvec){legs.reals[q * legs.stride], splat(0)} : legs.points[q * legs.stride];
}

INLINE void put(struct legs legs, size_t q, cvec z)
{
    legs.points[q * legs.stride] = q && legs.is_twiddled ? times(z, legs.twiddles[q - 1]) : z;
}

INLINE cvec times_minus_i(cvec z)
{
    return (cvec){z.im, -z.re};
}

/* Transforms four values into outputs first, first + step, ... */
INLINE void put_four(struct legs legs, size_t first, size_t step, cvec a, cvec b, cvec c, cvec d)
{
    const cvec even_sum = plus(a, c), even_difference = minus(a, c);
    const cvec odd_sum = plus(b, d), odd_difference = times_minus_i(minus(b, d));
    put(legs, first, plus(even_sum, odd_sum));
    put(legs, first + step, plus(even_difference, odd_difference));
    put(legs, first + 2 * step, minus(even_sum, odd_sum));
    put(legs, first + 3 * step, minus(even_difference, odd_difference));
}

INLINE void butterfly_of_eight(struct legs legs)
{
    cvec sums[4], differences[4];
    UNROLL
    for (size_t q = 0; q < 4; q++) {
        sums[q] = plus(take(legs, q), take(legs, q + 4));
        differences[q] = minus(take(legs, q), take(legs, q + 4));
    }
    put_four(legs, 0, 2, sums[0], sums[1], sums[2], sums[3]);
    const vec diagonal = splat((real)M_SQRT1_2);
    const cvec one = differences[1], three = differences[3];
    put_four(legs, 1, 2, differences[0], scaled(plus(one, times_minus_i(one)), diagonal),
             times_minus_i(differences[2]), scaled(minus(times_minus_i(three), three), diagonal));
}

/* Of points j and radix - j. */
struct pair {
    cvec sum, difference;
};

/* So that the compiler drops the work on imaginary parts that are 0. */
INLINE cvec add_scaled(cvec sum, cvec z, real by, bool is_real)
{
    return (cvec){sum.re + z.re * by, is_real ? splat(0) : sum.im + z.im * by};
}

/* Outputs q and radix - q share their cosines, and their sines but for the sign. Makes `count` such couples,
 * from q on, at once: each sum is a chain, and a processor needs many chains to keep busy. */
INLINE void put_couples(struct legs legs, size_t radix, const struct factor *roots, const struct pair *pairs,
                        size_t q, size_t count)
{
    const size_t half = radix / 2;
    const cvec nothing = {splat((real)-0.0), splat((real)-0.0)}; /* which, unlike +0, adds for free */
    cvec cosines[2] = {nothing, nothing}, sines[2] = {nothing, nothing};
    _Pragma("GCC unroll 3") for (size_t j = 0; j < half; j++)
    {
        UNROLL
        for (size_t i = 0; i < count; i++) {
            const struct factor root = roots[(q - 1 + i) * half + j];
            cosines[i] = add_scaled(cosines[i], pairs[j].sum, root.re, legs.is_real);
            sines[i] = add_scaled(sines[i], pairs[j].difference, root.im, legs.is_real);
        }
    }
    UNROLL
    for (size_t i = 0; i < count; i++) {
        put(legs, q + i, minus(cosines[i], times_minus_i(sines[i])));
        if (!legs.is_real)
            put(legs, radix - q - i, plus(cosines[i], times_minus_i(sines[i])));
    }
}

/* Points are taken relative to the first, so that a constant row gives exact zeros as it does through the
 * even radices. */
INLINE void butterfly_of_odd(struct legs legs, size_t radix, const struct factor *roots, struct pair *pairs)
{
    const size_t half = radix / 2;
    const cvec first = take(legs, 0), twice = plus(first, first);
    cvec total = first;
    _Pragma("GCC unroll 3") for (size_t j = 0; j < half; j++)
    {
        const cvec low = take(legs, j + 1), high = take(legs, radix - 1 - j), sum = plus(low, high);
        total = plus(total, sum);
        pairs[j] = (struct pair){minus(sum, twice), minus(low, high)};
    }
    if (legs.is_real)
        legs.reals[0] = total.re;
    else
        put(legs, 0, total);
    for (size_t q = 1; q < half; q += 2)
        put_couples(legs, radix, roots, pairs, q, 2);
    if (half % 2)
        put_couples(legs, radix, roots, pairs, half, 1);
}

INLINE void butterfly(struct legs legs, size_t radix, const struct factor *roots)
{
    if (radix == 2) {
        const cvec a = take(legs, 0), b = take(legs, 1);
        put(legs, 0, plus(a, b));
        put(legs, 1, minus(a, b));
    } else if (radix == 4) {
        put_four(legs, 0, 1, take(legs, 0), take(legs, 1), take(legs, 2), take(legs, 3));
    } else if (radix == 8) {
        butterfly_of_eight(legs);
    } else {
        struct pair pairs[3];
        butterfly_of_odd(legs, radix, roots, pairs);
    }
}

/* For a radix that is known when this is compiled. A block's first butterfly has nothing to twiddle. */
INLINE void run_small_pass(const struct rp_fft_pass *pass, size_t radix, cvec *block, const cvec *end)
{
    const size_t stride = pass->stride;
    const struct factor *roots = pass->roots, *twiddles = pass->twiddles;
    for (; block < end; block += radix * stride) {
        butterfly((struct legs){block, stride, NULL, false}, radix, roots);
        for (size_t k = 1; k < stride; k++)
            butterfly((struct legs){block + k, stride, twiddles + k * (radix - 1), true}, radix, roots);
    }
}

static void run_large_pass(const struct rp_fft_pass *pass, cvec *block, const cvec *end)
{
    const size_t radix = pass->radix, stride = pass->stride;
    struct pair pairs[RP_LARGEST_RADIX / 2];
    if (radix < 3)
        __builtin_unreachable();
    for (; block < end; block += radix * stride)
        for (size_t k = 0; k < stride; k++)
            butterfly_of_odd((struct legs){block + k, stride, pass->twiddles + k * (radix - 1), k > 0}, radix,
                             pass->roots, pairs);
}

INLINE void run_real_pass(const struct rp_fft_pass *pass, size_t radix, vec *reals, cvec *block)
{
    const size_t stride = pass->stride;
    const struct factor *roots = pass->roots, *twiddles = pass->twiddles;
    struct pair pairs[RP_LARGEST_RADIX / 2];
    if (radix < 3)
        __builtin_unreachable();
    for (size_t k = 0; k < stride; k++)
        butterfly_of_odd((struct legs){block + k, stride, twiddles + k * (radix - 1), k > 0, true, reals + k},
                         radix, roots, pairs);
}

static void run_pass(const struct rp_fft_pass *pass, cvec *data, size_t length)
{
#define CASE(radix)                                       \
    case radix:                                           \
        run_small_pass(pass, radix, data, data + length); \
        break

    switch (pass->radix) {
        CASE(2);
        CASE(3);
        CASE(4);
        CASE(5);
        CASE(7);
        CASE(8);
    default:
        run_large_pass(pass, data, data + length);
    }
#undef CASE
}

/* Finishes `count` adjacent blocks that have been through the passes before `pass`. */
static void run_blocks(const struct rp_fft_pass *pass, const struct rp_fft_pass *end, cvec *data,
                       size_t count)
{
    if (pass == end)
        return;
    const size_t length = pass->radix * pass->stride;
    if (count == 1 || count * length * sizeof *data <= CACHED_BYTES || pass + 1 == end) {
        run_pass(pass, data, count * length);
        rp_checkpoint((double)(count * length * pass->radix) / 4);
        run_blocks(pass + 1, end, data, count * pass->radix);
    } else {
        for (size_t block = 0; block < count; block++)
            run_blocks(pass, end, data + block * length, 1);
    }
}

static void run_all(const struct rp_fft *fft, cvec *data)
{
    run_blocks(fft->passes, fft->passes + fft->pass_count, data, 1);
}

/* Of a real block's parts the first is real again, and the upper half mirrors the lower. */
static void run_real(const struct rp_fft *fft, vec *samples, cvec *data)
{
    const struct rp_fft_pass *end = fft->passes + fft->pass_count;
    for (const struct rp_fft_pass *pass = fft->passes; pass < end; pass++) {
        if (pass->radix == 3)
            run_real_pass(pass, 3, samples, data);
        else if (pass->radix == 5)
            run_real_pass(pass, 5, samples, data);
        else
            run_real_pass(pass, pass->radix, samples, data);
        run_blocks(pass + 1, end, data + pass->stride, pass->radix / 2);
    }
    data[0] = (cvec){samples[0], splat(0)};
}

static void run_bluestein(const struct rp_fft *fft, cvec *data, cvec *spare)
{
    const struct rp_fft *padded = suited(fft->padded);
    const size_t m = padded->length;
    EACH_POINT (j, 0, fft->length)
        data[j] = times(data[j], fft->chirp[j]);
    memset(data + fft->length, 0, (m - fft->length) * sizeof *data);
    rp_fft_run(padded, data, spare);
    /* The inverse transform is the forward one between two conjugations. */
    EACH_POINT (k, 0, m)
        spare[k] = conjugate(times(data[padded->places[k]], fft->filter[k]));
    rp_fft_run(padded, spare, data);
    EACH_POINT (k, 0, fft->bins)
        data[k] = times(conjugate(spare[padded->places[k]]), fft->chirp[k]);
}

void rp_fft_run(const struct rp_fft *fft, cvec *data, cvec *spare)
{
    if (fft->padded)
        run_bluestein(fft, data, spare);
    else if (fft->grid)
        fft->grid->run(fft->grid, data, spare);
    else
        run_all(fft, data);
}

void rp_fft_run_real(const struct rp_fft *fft, vec *samples, cvec *data)
{
    if (!fft->padded && !fft->grid) {
        run_real(fft, samples, data);
        return;
    }
    EACH_POINT (j, 0, fft->length)
        data[j] = (cvec){samples[j], splat(0)};
    rp_fft_run(fft, data, (cvec *)samples);
}
