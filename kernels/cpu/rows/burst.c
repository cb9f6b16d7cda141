/* burst, by the method in kernels/chain/rows/burst.h. Angles here are in turns. */
#include "kernels/chain/rows/burst.h"

#include "kernels/cpu/tile/fft.h"
#include "kernels/cpu/tile/polar.h"
#include "kernels/cpu/tile/sum.h"

struct burst_tables {
    const struct rp_fft *fft;
    size_t kept_at;  /* where the row waits in the spare buffer, past all that a transform uses */
    real emphasis[]; /* for each bin: sin^2(pi k / n), which keeps drift from passing for the carrier */
};

/* A tile on its way through the step. Each lane has its own band and centre. */
struct bursts {
    const struct rp_fft *fft;
    size_t length;
    cvec *z;
    vec *spare;
    vec *kept;   /* the row, less its mean and over its `largest` */
    vec largest; /* magnitude; without it, powers could overflow */
    vec width;   /* of the gate */
    mask first_bin, last_bin, centre;
};

static void prepare_burst(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const size_t n = stage->step->in.length, bins = n / 2 + 1;
    const struct rp_fft *fft = rp_fft_make(program, n, false);
    const size_t kept_at = program->room;
    program->room += n;
    struct burst_tables *tables = rp_cpu_program_keep(program, sizeof *tables + bins * sizeof(real));
    if (!tables)
        return;
    tables->fft = fft;
    tables->kept_at = kept_at;
    for (size_t k = 0; k < bins; k++)
        tables->emphasis[k] = (real)pow(sin(M_PI * (double)k / (double)n), 2);
    stage->tables = tables;
}

INLINE real_bits *integers_of(mask *integers)
{
    return (real_bits *)integers;
}

INLINE mask integer_splat(size_t value)
{
    return (mask){0} + (real_bits)value;
}

INLINE vec power_of_bin(cvec z)
{
    return z.re * z.re + z.im * z.im;
}

/* The first largest of the values that it is shown. NaN never wins, so the column is always a valid one. */
struct running_peak {
    vec value, column_bits;
};

INLINE void offer_to_peak(struct running_peak *peak, vec value, size_t column)
{
    peak->column_bits = choose(value > peak->value, from_bits(integer_splat(column)), peak->column_bits);
    peak->value = larger(value, peak->value);
}

/* exp(-u^4), as a power of two times Taylor's series. It is 0 where it would be below 1e-17. */
INLINE vec gate_at(vec u)
{
    const real farthest = 40, ln2 = (real)M_LN2;
    const vec fourth = smaller(squared(squared(u)), splat(farthest));
    const vec halvings = nearest(fourth * (1 / ln2)), rest = halvings * ln2 - fourth;
    vec series = splat(1);
    UNROLL
    for (int term = BY_PRECISION(7, 13); term > 0; term--)
        series = 1 + series * (rest * (1 / (real)term));
    const mask exponent = CONVERT(halvings, real_bits) << (BY_PRECISION(FLT_MANT_DIG, DBL_MANT_DIG) - 1);
    return choose(fourth < farthest, from_bits(bits_of(series) - exponent), splat(0));
}

/* exp(2 pi i turns), as the square of Taylor's series for half the angle. */
INLINE cvec unit_at_turns(vec turns)
{
    const vec half = (turns - nearest(turns)) * PI;
    cvec series = {splat(1), splat(0)};
    UNROLL
    for (int term = BY_PRECISION(12, 20); term > 0; term--) {
        const vec factor = half * (1 / (real)term);
        series = (cvec){1 - series.im * factor, series.re * factor};
    }
    return product(series, series);
}

/* The mean comes off twice, as in dc. */
static void keep_centered(struct bursts *bursts, const vec *row)
{
    const size_t n = bursts->length;
    const vec rough = SUM_OVER(j, n, row[j]) / (real)n, rest = SUM_OVER(j, n, row[j] - rough) / (real)n;
    vec *kept = bursts->kept, largest = splat(0);
    for (size_t j = 0; j < n; j++) {
        kept[j] = (row[j] - rough) - rest;
        largest = larger(absolute(kept[j]), largest);
    }
    const vec scale = 1 / largest;
    for (size_t j = 0; j < n; j++) {
        kept[j] *= scale;
        bursts->z[j] = (cvec){kept[j], splat(0)};
    }
    bursts->largest = largest;
}

/* Smoothing over five bins spreads a spike of noise thin. */
static mask find_carrier(const struct bursts *bursts, const real *emphasis)
{
    const size_t bins = bursts->length / 2 + 1;
    vec *padded = bursts->spare;
    padded[0] = padded[1] = padded[bins + 2] = padded[bins + 3] = splat(0);
    EACH_POINT (k, 0, bins)
        padded[k + 2] = power_of_bin(bursts->z[bursts->fft->places[k]]) * emphasis[k];
    struct running_peak peak = {0};
    for (size_t k = 0; k < bins; k++) {
        const vec *near = padded + k;
        offer_to_peak(&peak, (near[0] + near[4]) + 2 * (near[1] + near[3]) + 3 * near[2], k);
    }
    return bits_of(peak.column_bits);
}

static void choose_bands(struct bursts *bursts, const struct rp_burst *given, const real *emphasis)
{
    mask strongest = given->last_bin ? integer_splat(0) : find_carrier(bursts, emphasis);
    for (size_t lane = 0; lane < LANES; lane++) {
        struct rp_burst_band band = {(int)given->first_bin, (int)given->last_bin};
        double carrier = (band.first + band.last) / 2.0;
        if (!given->last_bin) {
            carrier = (double)rp_max((uint64_t)integers_of(&strongest)[lane], 1);
            band = rp_burst_band_around((int)carrier, (int)bursts->length);
        }
        integers_of(&bursts->first_bin)[lane] = band.first;
        integers_of(&bursts->last_bin)[lane] = band.last;
        lanes_of(&bursts->width)[lane] =
            (real)(given->width > 0 ? given->width : RP_BURST_GATE_CYCLES * (double)bursts->length / carrier);
    }
}

/* The forward transform of the band's conjugate has the magnitude of its inverse. */
static void find_centres(struct bursts *bursts)
{
    const size_t n = bursts->length, bins = n / 2 + 1;
    const uint32_t *places = bursts->fft->places;
    cvec *band = (cvec *)bursts->spare;
    EACH_POINT (k, 0, bins) {
        const mask inside = (bursts->first_bin <= (real_bits)k) & (bursts->last_bin >= (real_bits)k);
        band[k] = scaled(conjugate(bursts->z[places[k]]), choose(inside, splat(1), splat(0)));
    }
    memset(band + bins, 0, (n - bins) * sizeof *band);
    rp_fft_run(bursts->fft, band, bursts->z);
    struct running_peak peak = {0};
    EACH_POINT (j, 0, n)
        offer_to_peak(&peak, power_of_bin(band[places[j]]), j);
    bursts->centre = bits_of(peak.column_bits);
}

/* The gated row has no mean. Rotating it takes the centre's ramp off the phases, exactly. */
static void gate_and_rotate(struct bursts *bursts)
{
    const size_t n = bursts->length;
    const vec per_sample = 1 / bursts->width;
    vec *gate = bursts->spare, *row = bursts->kept;
    EACH_POINT (j, 0, n)
        gate[j] = gate_at(CONVERT(integer_splat(j) - bursts->centre, real) * per_sample);
    const vec mean = SUM_OVER(j, n, row[j] * gate[j]) / SUM_OVER(j, n, gate[j]);
    for (size_t j = 0; j < n; j++) {
        row[j] = (row[j] - mean) * gate[j];
        bursts->z[j].im = splat(0);
    }
    for (size_t lane = 0; lane < LANES; lane++) {
        const size_t centre = (size_t)integers_of(&bursts->centre)[lane];
        for (size_t j = centre; j < n; j++)
            lanes_of(&bursts->z[j - centre].re)[lane] = lanes_of(&row[j])[lane];
        for (size_t j = 0; j < centre; j++)
            lanes_of(&bursts->z[n - centre + j].re)[lane] = lanes_of(&row[j])[lane];
    }
}

/* Moves each lane's band to the start of `band`, and returns the widest one's count. Zeros, which have no
 * weight, fill up the others. */
static size_t gather_bands(struct bursts *bursts, cvec *band)
{
    mask counts = bursts->last_bin - bursts->first_bin + 1;
    size_t widest = 0;
    for (size_t lane = 0; lane < LANES; lane++)
        widest = rp_max(widest, (size_t)integers_of(&counts)[lane]);
    memset(band, 0, widest * sizeof *band);
    for (size_t lane = 0; lane < LANES; lane++) {
        const uint32_t *places = bursts->fft->places + integers_of(&bursts->first_bin)[lane];
        for (size_t j = 0; j < (size_t)integers_of(&counts)[lane]; j++) {
            lanes_of(&band[j].re)[lane] = lanes_of(&bursts->z[places[j]].re)[lane];
            lanes_of(&band[j].im)[lane] = lanes_of(&bursts->z[places[j]].im)[lane];
        }
    }
    return widest;
}

/* The fields of rp_burst_fit, with bins counted from the band's first. */
struct band_line {
    vec bin, phase, slope, rms, height;
};

/* A sum over a band. Its order is the same for any count, so no row's bits depend on its
 * neighbours' bands. */
#define BAND_SUM(j, count, term)                                             \
    __extension__({                                                          \
        struct sum sum_ = {0};                                               \
        for (size_t j = 0; (j) < (count); end_block(&sum_))                  \
            for (const size_t end_ = block_end(j, count); (j) < end_; (j)++) \
                sum_.block += (term);                                        \
        sum_.total;                                                          \
    })

/* Phases are measured from that of the bins' sum, so they need no unwrapping. `work` has room for twice the
 * count. */
static struct band_line fit_band(cvec *band, size_t count, vec *work)
{
    const cvec sum = {BAND_SUM(j, count, band[j].re), BAND_SUM(j, count, band[j].im)};
    vec *weight = work, *level = work + count;
    EACH_POINT (j, 0, count) {
        weight[j] = power_of_bin(band[j]);
        level[j] = angle(product(band[j], conjugate(sum))) * TURNS_PER_RADIAN;
    }
    const vec whole = BAND_SUM(j, count, weight[j]);
    const vec x = BAND_SUM(j, count, weight[j] * (real)(int)j) / whole;
    const vec y = BAND_SUM(j, count, weight[j] * level[j]) / whole;
    const vec slope = BAND_SUM(j, count, weight[j] * ((real)(int)j - x) * (level[j] - y)) /
                      BAND_SUM(j, count, weight[j] * squared((real)(int)j - x));
    EACH_POINT (j, 0, count) {
        level[j] = (level[j] - y) - slope * ((real)(int)j - x);
        band[j] = scaled(unit_at_turns(level[j]), square_root(weight[j]));
    }
    const cvec aligned = {BAND_SUM(j, count, band[j].re), BAND_SUM(j, count, band[j].im)};
    return (struct band_line){
        .bin = x,
        .phase = angle(sum) * TURNS_PER_RADIAN + y,
        .slope = slope,
        .rms = square_root(BAND_SUM(j, count, weight[j] * squared(level[j])) / whole),
        .height = square_root(power_of_bin(aligned)),
    };
}

static void put_burst_columns(const struct rp_step *step, struct bursts *bursts, struct band_line line,
                              vec *out)
{
    for (size_t lane = 0; lane < LANES; lane++) {
        const struct rp_burst_fit fit = {
            .centre = (int)integers_of(&bursts->centre)[lane],
            .bin = (double)integers_of(&bursts->first_bin)[lane] + LANE(line.bin, lane),
            .phase = LANE(line.phase, lane),
            .slope = LANE(line.slope, lane),
            .rms = LANE(line.rms, lane),
            .height = (double)LANE(line.height, lane) * LANE(bursts->largest, lane),
        };
        double columns[RP_BURST_COLUMNS];
        rp_burst_columns(fit, (double)bursts->length, step->burst.gap, step->in.start, step->in.step,
                         columns);
        for (size_t j = 0; j < RP_BURST_COLUMNS; j++)
            lanes_of(&out[j])[lane] = (real)columns[j];
    }
}

static void burst(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct burst_tables *tables = stage->tables;
    struct bursts bursts = {
        .fft = suited(tables->fft),
        .length = stage->step->in.length,
        .z = (cvec *)tile->data,
        .spare = tile->spare,
        .kept = tile->spare + tables->kept_at,
    };
    cvec *band = (cvec *)tile->spare;
    keep_centered(&bursts, tile->data);
    rp_fft_run(bursts.fft, bursts.z, band);
    choose_bands(&bursts, &stage->step->burst, tables->emphasis);
    find_centres(&bursts);
    gate_and_rotate(&bursts);
    rp_fft_run(bursts.fft, bursts.z, band);
    const size_t count = gather_bands(&bursts, band);
    put_burst_columns(stage->step, &bursts, fit_band(band, count, tile->data), tile->data);
}

const struct rp_cpu_kernel KERNEL(burst) = {prepare_burst, burst};
