/* The guess for a tone. See guess.h.
 *
 * A periodogram of samples that may lie anywhere costs their count squared. So only a short window of the row
 * is searched at every frequency, and the tone is then followed through longer and longer ones. */
#pragma once

#include "kernels/chain/fits/guess.h"

#define FIT_FIRST_WINDOW 512 /* samples */
#define FIT_WINDOW_GROWTH 4
#define FIT_TONES_AT_ONCE 8

/* Where the samples that count lie, and the mean step between them, as if those among them counted too. */
struct rp_fit_grid {
    struct rp_fit_extent x;
    vec step;
};

/* The samples within `x`. This thread has none before `first`, or from `end` on. */
struct rp_fit_window {
    struct rp_fit_extent x;
    int first, end;
};

/* How many times each x was measured, to judge by the two ends. Repeats do not raise the sample rate. */
FIT_INLINE vec rp_fit_repeats(const fit_row *row, struct rp_fit_extent x)
{
    vec at_start = splat(0), at_end = at_start;
    FIT_EACH (row, j) {
        const vec count = choose(fit_weight(row, j) > 0, splat(1), splat(0));
        at_start += choose(fit_x(row, j) == x.least, count, splat(0));
        at_end += choose(fit_x(row, j) == x.most, count, splat(0));
    }
    at_start = fit_total(row, at_start);
    return smaller(at_start, fit_total(row, at_end));
}

FIT_INLINE struct rp_fit_grid rp_fit_grid_of(const fit_row *row)
{
    struct rp_fit_extent places = rp_fit_no_extent();
    FIT_EACH (row, j)
        rp_fit_extend(&places, fit_weight(row, j) > 0, splat(j));
    places = rp_fit_team_extent(row, places);
    const struct rp_fit_extent x = rp_fit_extent_of(row, false);
    const vec distinct = (places.most - places.least + 1) / rp_fit_repeats(row, x);
    const struct rp_fit_grid grid = {x, (x.most - x.least) / (distinct - 1)};
    return grid;
}

/* So many steps around `middle`, or all of the row if that is shorter. */
FIT_INLINE struct rp_fit_extent rp_fit_around(struct rp_fit_grid grid, vec middle, double steps)
{
    const vec width = steps * grid.step;
    const struct rp_fit_extent x = {larger(smaller(middle - width / 2, grid.x.most - width), grid.x.least),
                                    smaller(larger(middle + width / 2, grid.x.least + width), grid.x.most)};
    return x;
}

/* The middle of a first window in which the row is loud: its start may be silent, or have no weight. It
 * narrows down to the loudest of a few parts each time. An earlier part is kept unless a later one is twice
 * as loud, so that rows which share a vector mostly share their samples too. */
FIT_INLINE vec rp_fit_loud_place(const fit_row *row, vec mean, struct rp_fit_grid grid)
{
    double steps = FIT_FIRST_WINDOW;
    while (steps < row->length)
        steps *= FIT_WINDOW_GROWTH;
    struct rp_fit_extent whole = grid.x;
    while ((steps /= FIT_WINDOW_GROWTH) >= FIT_FIRST_WINDOW) {
        const vec range = whole.most - whole.least, width = smaller(steps * grid.step, range);
        struct rp_fit_summit loudest = {splat(0), whole.least, whole.least + width};
        for (int part = 0; part < FIT_WINDOW_GROWTH; part++) {
            const vec least = whole.least + (range - width) * (part / (FIT_WINDOW_GROWTH - 1.0));
            const struct rp_fit_extent x = {least, least + width};
            vec loudness = splat(0);
            FIT_EACH (row, j) {
                const vec height =
                    choose(rp_fit_is_within(fit_x(row, j), x), fit_sample(row, j) - mean, splat(0));
                loudness += fit_weight(row, j) * height * height;
            }
            loudness = fit_total(row, loudness);
            rp_fit_climb(&loudest, loudness > 2 * loudest.height, loudness, x.least, x.most);
        }
        whole.least = loudest.x;
        whole.most = loudest.y;
    }
    return (whole.least + whole.most) / 2;
}

FIT_INLINE struct rp_fit_window rp_fit_window_on(const fit_row *row, struct rp_fit_extent x)
{
    struct rp_fit_window window = {x, 0, 0};
    FIT_EACH (row, j) {
        if (any(rp_fit_is_within(fit_x(row, j), x))) {
            window.first = window.end ? window.first : j;
            window.end = j + 1;
        }
    }
    return window;
}

/* Sample j's angle from `origin`, for a tone of this frequency. It is 0 if the sample does not count. */
FIT_INLINE vec rp_fit_angle(const fit_row *row, int j, vec origin, vec freq)
{
    const vec turns = choose(fit_weight(row, j) > 0, (fit_x(row, j) - origin) * freq, splat(0));
    return FIT_TURN * (turns - nearest(turns));
}

/* Climbs the window's periodogram, at `count` frequencies from the first. Only those in the band may win. */
FIT_INLINE void rp_fit_scan_tones(const fit_row *row, struct rp_fit_window window, vec mean, vec first,
                                  vec spacing, int count, struct rp_fit_extent band,
                                  struct rp_fit_summit *top)
{
    for (int done = 0; done < count; done += FIT_TONES_AT_ONCE) {
        const vec lowest = first + spacing * (double)done;
        vec re[FIT_TONES_AT_ONCE], im[FIT_TONES_AT_ONCE];
        FIT_FOR (k, FIT_TONES_AT_ONCE)
            re[k] = im[k] = splat(0);
        FIT_EACH_BETWEEN (row, j, window.first, window.end) {
            const mask is_inside = rp_fit_is_within(fit_x(row, j), window.x);
            if (!any(is_inside))
                continue;
            const vec angle = rp_fit_angle(row, j, window.x.least, lowest),
                      gap = rp_fit_angle(row, j, window.x.least, spacing);
            const vec height = choose(is_inside, fit_weight(row, j) * (fit_sample(row, j) - mean), splat(0));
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
            rp_fit_climb(top, rp_fit_is_within(freq, band), a * a + b * b, freq, freq);
        }
    }
}

/* The strongest frequency in the band, to half a cycle in the row. In each longer window it looks around the
 * best so far, and at the tones that were too slow to show before. */
FIT_INLINE vec rp_fit_find_tone(const fit_row *row, vec mean, struct rp_fit_grid grid,
                                struct rp_fit_extent band)
{
    const vec middle = rp_fit_loud_place(row, mean, grid);
    const int near = 4 * FIT_WINDOW_GROWTH; /* frequencies, which span four of the last window's */
    struct rp_fit_summit top = {splat(0), band.least, band.least};
    for (double steps = FIT_FIRST_WINDOW;;) {
        const bool is_first = steps == FIT_FIRST_WINDOW;
        const struct rp_fit_window window = rp_fit_window_on(row, rp_fit_around(grid, middle, steps));
        const vec spacing = 0.5 / (window.x.most - window.x.least);
        top.height = splat(0);
        for (int part = is_first; part < 2; part++)
            rp_fit_scan_tones(row, window, mean, part ? band.least : top.x - 0.5 * near * spacing, spacing,
                              is_first ? (int)fmin(steps, (double)row->length) : near, band, &top);
        if (steps >= row->length)
            return top.x;
        steps *= FIT_WINDOW_GROWTH;
    }
}

/* A tone of this frequency. Its phase is that at `origin`. */
FIT_INLINE struct rp_fit_guess rp_fit_try_tone(const fit_row *row, const struct rp_fit_survey *survey,
                                               vec origin, vec freq)
{
    vec c = splat(0), s = c, cc = c, cs = c, c_overlap = c, s_overlap = c;
    FIT_EACH (row, j) {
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
    const struct rp_fit_grid grid = rp_fit_grid_of(row);
    const vec cycle = 1 / (grid.x.most - grid.x.least), middle = (grid.x.least + grid.x.most) / 2;
    /* Evenly spaced samples cannot tell a tone in this band from one in the next. */
    struct rp_fit_extent band = {rp_fit_within(0.2 * cycle, hints->first), hints->first.most};
    band.most = smaller(band.most, band.least + 0.5 / grid.step - 0.4 * cycle);
    const vec rough = rp_fit_find_tone(row, survey->mean, grid, band);
    struct rp_fit_guess best = rp_fit_no_guess();
    for (int k = -3; k <= 3; k++) {
        const struct rp_fit_guess tone =
            rp_fit_try_tone(row, survey, middle, rp_fit_within(rough + 0.17 * k * cycle, band));
        best = rp_fit_choose_guess(tone.explained > best.explained, tone, best);
    }
    /* The phase at x = 0, within half a turn of 0 or of the middle of its bounds. */
    const struct rp_fit_extent bounds = hints->second;
    const vec half = splat(FIT_TURN / 2),
              phase = best.values[RP_FIT_PHASE] - FIT_TURN * best.values[RP_FIT_FREQ] * middle;
    const vec around = smaller(larger(splat(0), bounds.least + half),
                               larger((bounds.least + bounds.most) / 2, bounds.most - half));
    best.values[RP_FIT_PHASE] = phase - FIT_TURN * nearest((phase - around) / FIT_TURN);
    return best;
}
