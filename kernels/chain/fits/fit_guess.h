/* Starts for the built-in models, in the manner of fit_samples.h. Each model is an offset and a multiple of a
 * shape, which linear least squares gives for any one shape. So a guess tries a few shapes, and keeps the one
 * that explains most of the row. */
#pragma once

#include "kernels/chain/fits/fit_samples.h"

#define FIT_GUESSED 5 /* the most parameters of a built-in model */
/* A tone is sought at every frequency in so many of the first samples, and then followed through the rest. */
#define FIT_TONE_HEAD 512
#define FIT_TONES_AT_ONCE 8

struct rp_fit_guess {
    vec values[FIT_GUESSED];
    vec explained; /* the fall in the sum of squares, from that about the mean */
};

/* Try the first. Try the second if that fails, or if it is a rival; but never if it explains nothing. */
struct rp_fit_guesses {
    struct rp_fit_guess first, second;
    mask is_rival;
};

/* Where a place or a frequency is sought: within the parameter's bounds, or at its start if it has one. */
struct rp_fit_hints {
    struct rp_fit_extent first, second; /* of the parameters after the amplitude */
};

FIT_INLINE vec rp_fit_within(vec value, struct rp_fit_extent extent)
{
    return smaller(larger(value, extent.least), extent.most);
}

FIT_INLINE struct rp_fit_guess rp_fit_better(struct rp_fit_guess one, struct rp_fit_guess other)
{
    const mask wins = other.explained > one.explained;
    FIT_FOR (i, FIT_GUESSED)
        one.values[i] = choose(wins, other.values[i], one.values[i]);
    one.explained = choose(wins, other.explained, one.explained);
    return one;
}

FIT_INLINE struct rp_fit_guess rp_fit_no_guess(void)
{
    struct rp_fit_guess none;
    FIT_FOR (i, FIT_GUESSED)
        none.values[i] = splat(1);
    none.explained = splat(-1);
    return none;
}

/* About exp(-t * rate), for products from 0 up. It is 0 for NaN. */
FIT_INLINE vec rp_fit_falloff(vec t, vec rate)
{
    const vec base = larger(FIT_FMA(t, -0.125 * rate, splat(1)), splat(0)), square = base * base,
              fourth = square * square;
    return fourth * fourth;
}

/* A bump at (x, y) with this sigma, or a decay from x with this tau. */
FIT_INLINE struct rp_fit_guess rp_fit_try_shape(const fit_row *row, const struct rp_fit_survey *survey,
                                                int model, vec x, vec y, vec size)
{
    const vec rate = model == RP_FIT_DECAY ? 1 / size : 0.5 / (size * size);
    vec sum = splat(0), energy = sum, overlap = sum;
    FIT_EACH (row, j, row->length) {
        const vec across = fit_x(row, j) - x, down = model == RP_FIT_SPOT ? fit_y(row, j) - y : splat(0);
        const vec distance = model == RP_FIT_DECAY  ? across
                             : model == RP_FIT_SPOT ? FIT_FMA(across, across, down * down)
                                                    : across * across;
        const vec shape = rp_fit_falloff(distance, rate), weighted = fit_weight(row, j) * shape;
        sum += weighted;
        energy = FIT_FMA(weighted, shape, energy);
        overlap = FIT_FMA(weighted, fit_sample(row, j), overlap);
    }
    sum = fit_total(row, sum);
    overlap = fit_total(row, overlap) - sum * survey->mean;
    const vec mean = sum / survey->weight, amplitude = overlap / (fit_total(row, energy) - sum * mean);
    const vec offset = survey->mean - amplitude * mean;
    const struct rp_fit_guess decay = {{amplitude, size, offset, offset, offset}, amplitude * overlap},
                              spot = {{amplitude, x, y, size, offset}, decay.explained},
                              peak = {
                                  {amplitude, x, model == RP_FIT_LORENTZ ? 2 * size : size, offset, offset},
                                  decay.explained};
    return model == RP_FIT_DECAY ? decay : model == RP_FIT_SPOT ? spot : peak;
}

/* The best of the sizes from about a sample to about the whole extent. */
FIT_INLINE struct rp_fit_guess rp_fit_try_sizes(const fit_row *row, const struct rp_fit_survey *survey,
                                                int model, vec x, vec y, vec extent)
{
    const bool is_decay = model == RP_FIT_DECAY;
    const double ratio = is_decay ? 0.3 : model == RP_FIT_SPOT ? 0.6 : 0.42;
    const double least =
        0.6 /
        (model == RP_FIT_SPOT ? fmax((double)row->width, (double)row->length / row->width) : row->length);
    struct rp_fit_guess best = rp_fit_no_guess();
    double share = is_decay ? 1 : 0.28;
    do
        best = rp_fit_better(best, rp_fit_try_shape(row, survey, model, x, y, extent * share));
    while ((share *= ratio) > least);
    return best;
}

/* A sample's height above the mean; 0 if it does not count, or lies beyond the row. */
FIT_INLINE vec rp_fit_height(const fit_row *row, int j, vec mean)
{
    return j < 0 || j >= row->length ? splat(0)
                                     : choose(fit_weight(row, j) > 0, fit_sample(row, j) - mean, splat(0));
}

struct rp_fit_summit {
    vec height, x, y;
};

FIT_INLINE void rp_fit_climb(struct rp_fit_summit *summit, mask may, vec height, vec x, vec y)
{
    const mask is_higher = may & (height > summit->height);
    summit->height = choose(is_higher, height, summit->height);
    summit->x = choose(is_higher, x, summit->x);
    summit->y = choose(is_higher, y, summit->y);
}

/* Of the team's summits, the highest. */
FIT_INLINE struct rp_fit_guess rp_fit_try_summit(const fit_row *row, const struct rp_fit_survey *survey,
                                                 int model, const struct rp_fit_hints *hints,
                                                 struct rp_fit_summit own, vec extent)
{
    const vec highest = fit_most(row, own.height);
    const mask is_highest = own.height == highest;
    const vec nowhere = splat(-FIT_HUGE), x = fit_most(row, choose(is_highest, own.x, nowhere));
    const vec y = fit_most(row, choose(is_highest & (own.x == x), own.y, nowhere));
    return rp_fit_try_sizes(row, survey, model, rp_fit_within(x, hints->first),
                            rp_fit_within(y, hints->second), extent);
}

/* A peak at the highest of the smoothed samples, and a dip at the lowest. */
FIT_INLINE void rp_fit_guess_bumps(const fit_row *row, const struct rp_fit_survey *survey, int model,
                                   const struct rp_fit_hints *hints, struct rp_fit_guess *peak,
                                   struct rp_fit_guess *dip)
{
    const bool is_spot = model == RP_FIT_SPOT;
    const struct rp_fit_extent across = rp_fit_extent_of(row, row->length, false);
    const struct rp_fit_extent down = is_spot ? rp_fit_extent_of(row, row->length, true) : across;
    const vec mean = survey->mean, extent = larger(across.most - across.least, down.most - down.least);
    struct rp_fit_summit top = {splat(-FIT_HUGE), across.least, down.least}, bottom = top;
    FIT_EACH (row, j, row->length) {
        const vec x = fit_x(row, j), y = is_spot ? fit_y(row, j) : splat(0);
        vec height = 1.5 * rp_fit_height(row, j, mean) + rp_fit_height(row, j - 1, mean) +
                     rp_fit_height(row, j + 1, mean);
        mask may = (x >= hints->first.least) & (x <= hints->first.most);
        if (is_spot) {
            height += rp_fit_height(row, j - row->width, mean) + rp_fit_height(row, j + row->width, mean);
            may &= (y >= hints->second.least) & (y <= hints->second.most);
        }
        rp_fit_climb(&top, may, height, x, y);
        rp_fit_climb(&bottom, may, -height, x, y);
    }
    *peak = rp_fit_try_summit(row, survey, model, hints, top, extent);
    *dip = rp_fit_try_summit(row, survey, model, hints, bottom, extent);
}

/* A decay from the smallest x, and a growth towards the largest. */
FIT_INLINE void rp_fit_guess_decays(const fit_row *row, const struct rp_fit_survey *survey,
                                    struct rp_fit_guess *decay, struct rp_fit_guess *growth)
{
    const struct rp_fit_extent x = rp_fit_extent_of(row, row->length, false);
    *decay = rp_fit_try_sizes(row, survey, RP_FIT_DECAY, x.least, x.least, x.most - x.least);
    *growth = rp_fit_try_sizes(row, survey, RP_FIT_DECAY, x.most, x.most, x.least - x.most);
    growth->values[0] *= vector_exp((x.most - x.least) / growth->values[1]);
}

/* Sample j's angle from `origin`, for a tone of this frequency. It is 0 if the sample does not count. */
FIT_INLINE vec rp_fit_angle(const fit_row *row, int j, vec origin, vec freq)
{
    const vec turns = choose(fit_weight(row, j) > 0, (fit_x(row, j) - origin) * freq, splat(0));
    return FIT_TURN * (turns - nearest(turns));
}

/* Climbs the periodogram of the samples before `end`, at `count` frequencies from the first. */
FIT_INLINE void rp_fit_scan_tones(const fit_row *row, int end, vec mean, vec origin, vec first, vec spacing,
                                  int count, struct rp_fit_extent band, struct rp_fit_summit *top)
{
    for (int done = 0; done < count; done += FIT_TONES_AT_ONCE) {
        const vec lowest = first + spacing * (double)done;
        vec re[FIT_TONES_AT_ONCE], im[FIT_TONES_AT_ONCE];
        FIT_FOR (k, FIT_TONES_AT_ONCE)
            re[k] = im[k] = splat(0);
        FIT_EACH (row, j, end) {
            const vec angle = rp_fit_angle(row, j, origin, lowest),
                      gap = rp_fit_angle(row, j, origin, spacing);
            const vec height = fit_weight(row, j) * (fit_sample(row, j) - mean);
            const vec turn_re = vector_cos(gap), turn_im = vector_sin(gap);
            vec term_re = height * vector_cos(angle), term_im = height * vector_sin(angle);
            FIT_FOR (k, FIT_TONES_AT_ONCE) {
                re[k] += term_re;
                im[k] += term_im;
                const vec next_re = FIT_FMA(term_re, turn_re, -term_im * turn_im);
                term_im = FIT_FMA(term_re, turn_im, term_im * turn_re);
                term_re = next_re;
            }
        }
        FIT_FOR (k, FIT_TONES_AT_ONCE) {
            const vec freq = lowest + spacing * (double)k, a = fit_total(row, re[k]),
                      b = fit_total(row, im[k]);
            rp_fit_climb(top, (freq >= band.least) & (freq <= band.most), a * a + b * b, freq, freq);
        }
    }
}

/* The strongest frequency in the band, to half a cycle in the row. Each time that the samples grow fourfold,
 * it looks around the best so far, and at the tones that were too slow to show before. */
FIT_INLINE vec rp_fit_find_tone(const fit_row *row, vec mean, struct rp_fit_extent band)
{
    struct rp_fit_summit top = {splat(0), band.least, band.least};
    for (int before = 0; before < row->length;) {
        const int end = (int)fmin(before ? 4.0 * before : (double)FIT_TONE_HEAD, (double)row->length);
        const struct rp_fit_extent x = rp_fit_extent_of(row, end, false);
        const vec spacing = 0.5 / (x.most - x.least);
        top.height = splat(0);
        for (int part = !before; part < 2; part++)
            rp_fit_scan_tones(row, end, mean, x.least, part ? band.least : top.x - 8 * spacing, spacing,
                              before ? 16 : end, band, &top);
        before = end;
    }
    return top.x;
}

/* A tone of this frequency. Its phase is that at `origin`. */
FIT_INLINE struct rp_fit_guess rp_fit_try_tone(const fit_row *row, const struct rp_fit_survey *survey,
                                               vec origin, vec freq)
{
    vec c = splat(0), s = c, cc = c, cs = c, c_overlap = c, s_overlap = c;
    FIT_EACH (row, j, row->length) {
        const vec angle = rp_fit_angle(row, j, origin, freq), cosine = vector_cos(angle),
                  sine = vector_sin(angle);
        const vec weight = fit_weight(row, j), height = weight * (fit_sample(row, j) - survey->mean);
        c += weight * cosine;
        s += weight * sine;
        cc += weight * cosine * cosine;
        cs += weight * cosine * sine;
        c_overlap += height * cosine;
        s_overlap += height * sine;
    }
    const vec weight = survey->weight;
    c = fit_total(row, c) / weight;
    s = fit_total(row, s) / weight;
    cc = fit_total(row, cc) / weight;
    cs = fit_total(row, cs) / weight - c * s;
    c_overlap = fit_total(row, c_overlap);
    s_overlap = fit_total(row, s_overlap);
    const vec ss = 1 - cc - s * s, c_variance = cc - c * c,
              determinant = (c_variance * ss - cs * cs) * weight;
    const vec a = (c_overlap * ss - s_overlap * cs) / determinant,
              b = (s_overlap * c_variance - c_overlap * cs) / determinant,
              offset = survey->mean - a * c - b * s;
    const struct rp_fit_guess tone = {{square_root(a * a + b * b), freq, vector_atan2(-b, a), offset, offset},
                                      a * c_overlap + b * s_overlap};
    return tone;
}

FIT_INLINE struct rp_fit_guess rp_fit_guess_tone(const fit_row *row, const struct rp_fit_survey *survey,
                                                 const struct rp_fit_hints *hints)
{
    const struct rp_fit_extent x = rp_fit_extent_of(row, row->length, false);
    const vec cycle = 1 / (x.most - x.least), middle = (x.least + x.most) / 2;
    /* Evenly spaced samples cannot tell a tone in this band from one in the next. */
    struct rp_fit_extent band = {rp_fit_within(0.2 * cycle, hints->first), hints->first.most};
    band.most = smaller(band.most, band.least + (0.5 * (row->length - 1) - 0.4) * cycle);
    const vec rough = rp_fit_find_tone(row, survey->mean, band);
    struct rp_fit_guess best = rp_fit_no_guess();
    for (int k = -3; k <= 3; k++)
        best = rp_fit_better(
            best, rp_fit_try_tone(row, survey, middle, rp_fit_within(rough + 0.17 * k * cycle, band)));
    /* The phase at x = 0, within half a turn of 0 or of the middle of its bounds. */
    const struct rp_fit_extent bounds = hints->second;
    const vec half = splat(FIT_TURN / 2), phase = best.values[2] - FIT_TURN * best.values[1] * middle;
    const vec around = smaller(larger(splat(0), bounds.least + half),
                               larger((bounds.least + bounds.most) / 2, bounds.most - half));
    best.values[2] = phase - FIT_TURN * nearest((phase - around) / FIT_TURN);
    return best;
}

/* Counts have no likelihood under a curve that goes below 0. */
FIT_INLINE void rp_fit_keep_positive(struct rp_fit_guess *guess, int model, vec mean)
{
    const int last = model == RP_FIT_DECAY ? 2 : model == RP_FIT_SPOT ? 4 : 3;
    FIT_FOR_BETWEEN (i, 2, FIT_GUESSED) {
        if (i != last)
            continue;
        guess->values[i] = larger(guess->values[i], 0.05 * mean);
        const vec most = 0.95 * guess->values[i];
        guess->values[0] =
            model == RP_FIT_SINE ? smaller(guess->values[0], most) : larger(guess->values[0], -most);
    }
}

FIT_INLINE struct rp_fit_guesses rp_fit_guess_starts(const fit_row *row, const struct rp_fit_survey *survey,
                                                     int model, bool is_poisson,
                                                     const struct rp_fit_hints *hints)
{
    struct rp_fit_guess one, other = rp_fit_no_guess();
    if (model == RP_FIT_SINE)
        one = rp_fit_guess_tone(row, survey, hints);
    else if (model == RP_FIT_DECAY)
        rp_fit_guess_decays(row, survey, &one, &other);
    else
        rp_fit_guess_bumps(row, survey, model, hints, &one, &other);
    if (is_poisson) {
        rp_fit_keep_positive(&one, model, survey->mean);
        rp_fit_keep_positive(&other, model, survey->mean);
    }
    struct rp_fit_guesses guesses;
    guesses.first = rp_fit_better(one, other);
    const mask swaps = other.explained > one.explained;
    FIT_FOR (i, FIT_GUESSED)
        guesses.second.values[i] = choose(swaps, one.values[i], other.values[i]);
    guesses.second.explained = smaller(one.explained, other.explained);
    guesses.is_rival =
        guesses.second.explained > (model == RP_FIT_DECAY ? 0.98 : 0.7) * guesses.first.explained;
    return guesses;
}
