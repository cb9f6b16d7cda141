/* Guesses for peaks, dips, spots and decays: a place, and the best of a few sizes there. See guess.h. */
#pragma once

#include "kernels/chain/fits/guess.h"

/* A shape that explains this share of a row's scatter is the row's main feature. */
#define FIT_CLEAR_SHARE 0.75

/* A bump at (x, y), whose size is about its sigma; or a decay from x, whose size is about its tau. */
struct rp_fit_shape {
    vec x, y, size;
};

/* With it, the row is about offset + amplitude * shape. */
struct rp_fit_match {
    vec amplitude, offset, explained;
    vec energy; /* of weight * shape^2 */
};

/* Sums of weight * shape * the distance along one axis: alone, times the shape, and times the sample. */
struct rp_fit_moments {
    vec plain, of_shape, of_samples;
};

/* About exp(-t * rate), for products from 0 up, but narrower. It is 0 for NaN. */
FIT_INLINE vec rp_fit_falloff(vec t, vec rate)
{
    const vec base = larger(FIT_FMA(t, -0.125 * rate, splat(1)), splat(0)), square = base * base,
              fourth = square * square;
    return fourth * fourth;
}

/* The sigma, width or tau with which the model is most like the shape of size 1. */
FIT_INLINE double rp_fit_width_of_shape(int model)
{
    return model == RP_FIT_DECAY ? 0.9 : model == RP_FIT_LORENTZ ? 2 : 0.95;
}

FIT_INLINE void rp_fit_add_moments(struct rp_fit_moments *moments, vec distance, vec weight, vec shape,
                                   vec sample)
{
    const vec moment = choose(weight > 0, distance, splat(0)) * (weight * shape);
    moments->plain += moment;
    moments->of_shape = FIT_FMA(moment, shape, moments->of_shape);
    moments->of_samples = FIT_FMA(moment, sample, moments->of_samples);
}

/* Unless `moments` is null, this adds the thread's own to its two: across and down. */
FIT_INLINE struct rp_fit_match rp_fit_match_shape(const fit_row *row, const struct rp_fit_survey *survey,
                                                  int model, const struct rp_fit_hints *hints,
                                                  struct rp_fit_shape at, struct rp_fit_moments *moments)
{
    const vec rate = model == RP_FIT_DECAY ? 1 / at.size : 0.5 / (at.size * at.size);
    vec sum = splat(0), energy = sum, overlap = sum;
    FIT_EACH (row, j) {
        const vec across = fit_x(row, j) - at.x,
                  down = model == RP_FIT_SPOT ? fit_y(row, j) - at.y : splat(0);
        const vec distance = model == RP_FIT_DECAY  ? across
                             : model == RP_FIT_SPOT ? FIT_FMA(across, across, down * down)
                                                    : across * across;
        const vec shape = rp_fit_falloff(distance, rate), weight = fit_weight(row, j),
                  sample = fit_sample(row, j);
        sum += weight * shape;
        energy = FIT_FMA(weight * shape, shape, energy);
        overlap = FIT_FMA(weight * shape, sample, overlap);
        if (moments)
            rp_fit_add_moments(&moments[0], across, weight, shape, sample);
        if (moments && model == RP_FIT_SPOT)
            rp_fit_add_moments(&moments[1], down, weight, shape, sample);
    }
    sum = fit_total(row, sum);
    energy = fit_total(row, energy);
    overlap = fit_total(row, overlap) - sum * survey->mean;
    if (!hints->may_rise)
        overlap = smaller(overlap, splat(0));
    if (!hints->may_fall)
        overlap = larger(overlap, splat(0));
    const vec mean = sum * (1 / survey->weight), amplitude = overlap / (energy - sum * mean);
    const struct rp_fit_match match = {amplitude, survey->mean - amplitude * mean, amplitude * overlap,
                                       energy};
    return match;
}

/* Tries sizes in a constant ratio, from about the whole extent down to about a sample, or until it has passed
 * the row's main feature. It then interpolates between the best and its neighbours. */
FIT_INLINE vec rp_fit_best_size(const fit_row *row, const struct rp_fit_survey *survey, int model,
                                const struct rp_fit_hints *hints, struct rp_fit_shape at, vec extent)
{
    const double ratio = model == RP_FIT_DECAY ? 0.3 : model == RP_FIT_SPOT ? 0.6 : 0.42;
    const double samples =
        model == RP_FIT_SPOT ? fmax((double)row->width, (double)row->length / row->width) : row->length;
    double share = model == RP_FIT_DECAY ? 1 : 0.28;
    /* What the best size explains, and the sizes beside it, and the last. Untried ones have -1. */
    vec best = splat(-1), wider = best, narrower = best, last = best, size = extent * share;
    mask goes_on = best < 0;
    do {
        at.size = extent * share;
        const vec explained = rp_fit_match_shape(row, survey, model, hints, at, 0).explained;
        const mask wins = goes_on & (explained > best);
        size = choose(wins, at.size, size);
        wider = choose(wins, last, wider);
        narrower = choose(wins, splat(-1), choose(goes_on & (narrower < 0), explained, narrower));
        best = choose(wins, explained, best);
        last = explained;
        goes_on &= wins | (best < FIT_CLEAR_SHARE * survey->scatter);
    } while ((share *= ratio) * samples > 0.6 && fit_any_row(goes_on));

    /* Against the size's logarithm, 1 / explained is nearly a parabola. Its vertex is within half a step,
     * where short series give the logarithm and ratio^steps. */
    const double log_ratio = (ratio - 1) / sqrt(ratio);
    const vec before = best / wider, after = best / narrower;
    const vec steps = 0.5 * (before - after) / (before + after - 2), power = steps * log_ratio;
    return choose((wider > 0) & (narrower > 0), size * (1 + power + 0.5 * power * power), size);
}

/* Newton's step for a bump's place, along one axis. A Gaussian's curvature follows from its energy. */
FIT_INLINE vec rp_fit_shift(const fit_row *row, struct rp_fit_moments own, struct rp_fit_match match,
                            vec size)
{
    const vec pull =
        fit_total(row, own.of_samples - match.offset * own.plain - match.amplitude * own.of_shape);
    const struct rp_fit_extent near = {-size, size};
    return rp_fit_within(2 * pull / (match.amplitude * match.energy), near);
}

/* A bump near the highest of the team's summits. */
FIT_INLINE struct rp_fit_guess rp_fit_guess_bump(const fit_row *row, const struct rp_fit_survey *survey,
                                                 int model, const struct rp_fit_hints *hints,
                                                 struct rp_fit_summit own, vec extent)
{
    const bool is_spot = model == RP_FIT_SPOT;
    const vec highest = fit_most(row, own.height);
    const mask is_highest = own.height == highest;
    const vec nowhere = splat(-FIT_HUGE), highest_x = fit_most(row, choose(is_highest, own.x, nowhere));
    const vec highest_y =
        is_spot ? fit_most(row, choose(is_highest & (own.x == highest_x), own.y, nowhere)) : nowhere;
    struct rp_fit_shape at = {rp_fit_within(highest_x, hints->first), rp_fit_within(highest_y, hints->second),
                              extent};
    at.size = rp_fit_best_size(row, survey, model, hints, at, extent);

    struct rp_fit_moments moments[2] = {{splat(0), splat(0), splat(0)}, {splat(0), splat(0), splat(0)}};
    const struct rp_fit_match match = rp_fit_match_shape(row, survey, model, hints, at, moments);
    const vec x = at.x + rp_fit_shift(row, moments[0], match, at.size);
    const vec y = is_spot ? at.y + rp_fit_shift(row, moments[1], match, at.size) : nowhere;
    const vec width = at.size * rp_fit_width_of_shape(model);
    const struct rp_fit_guess spot = {{match.amplitude, x, y, width, match.offset}, match.explained},
                              peak = {{match.amplitude, x, width, match.offset, nowhere}, match.explained};
    return is_spot ? spot : peak;
}

/* A sample's height above the mean; 0 if it does not count, or lies beyond the row. */
FIT_INLINE vec rp_fit_height(const fit_row *row, int j, vec mean)
{
    return j < 0 || j >= row->length ? splat(0)
                                     : choose(fit_weight(row, j) > 0, fit_sample(row, j) - mean, splat(0));
}

/* Whether the row ends before a bump has fallen to half its height. */
FIT_INLINE mask rp_fit_nears_end(vec center, vec width, int model, struct rp_fit_extent extent)
{
    const vec half = width * (model == RP_FIT_LORENTZ ? 0.5 : 1.18);
    return (center - half < extent.least) | (center + half > extent.most);
}

/* A peak at the highest of the smoothed samples, and a dip at the lowest. The one that lies further from the
 * mean comes first. If that is much further, and is the row's main feature, there is no `other`. */
FIT_INLINE void rp_fit_guess_bumps(const fit_row *row, const struct rp_fit_survey *survey, int model,
                                   const struct rp_fit_hints *hints, struct rp_fit_guess *one,
                                   struct rp_fit_guess *other)
{
    const bool is_spot = model == RP_FIT_SPOT;
    const struct rp_fit_extent across = rp_fit_extent_of(row, false);
    const struct rp_fit_extent down = is_spot ? rp_fit_extent_of(row, true) : across;
    const vec mean = survey->mean, extent = larger(across.most - across.least, down.most - down.least);
    struct rp_fit_summit top = {splat(-FIT_HUGE), across.least, down.least}, bottom = top;
    FIT_EACH (row, j) {
        const vec x = fit_x(row, j), y = is_spot ? fit_y(row, j) : splat(0);
        vec height = 1.5 * rp_fit_height(row, j, mean) + rp_fit_height(row, j - 1, mean) +
                     rp_fit_height(row, j + 1, mean);
        mask may = (fit_weight(row, j) > 0) & rp_fit_is_within(x, hints->first);
        if (is_spot) {
            height += rp_fit_height(row, j - row->width, mean) + rp_fit_height(row, j + row->width, mean);
            may &= rp_fit_is_within(y, hints->second);
        }
        rp_fit_climb(&top, may, height, x, y);
        rp_fit_climb(&bottom, may, -height, x, y);
    }

    const vec rise = fit_most(row, top.height), fall = fit_most(row, bottom.height);
    const mask is_dip = fall > rise;
    *one = rp_fit_guess_bump(row, survey, model, hints, rp_fit_choose_summit(is_dip, bottom, top), extent);
    /* The flank of a wide peak is much like a dip at the row's end. */
    mask is_unsure = rp_fit_nears_end(one->values[1], one->values[is_spot ? 3 : 2], model, across);
    if (is_spot)
        is_unsure |= rp_fit_nears_end(one->values[2], one->values[3], model, down);
    is_unsure |=
        (larger(rise, fall) < 2 * smaller(rise, fall)) | (one->explained < FIT_CLEAR_SHARE * survey->scatter);
    if (fit_any_row(is_unsure)) {
        *other =
            rp_fit_guess_bump(row, survey, model, hints, rp_fit_choose_summit(is_dip, top, bottom), extent);
        other->explained = choose(is_unsure, other->explained, splat(-1));
    }
}

/* A decay from one end of the row to the other, which is a growth if `to` is the smaller. */
FIT_INLINE struct rp_fit_guess rp_fit_guess_decay(const fit_row *row, const struct rp_fit_survey *survey,
                                                  const struct rp_fit_hints *hints, vec from, vec to)
{
    struct rp_fit_shape at = {from, from, to - from};
    at.size = rp_fit_best_size(row, survey, RP_FIT_DECAY, hints, at, to - from);
    const struct rp_fit_match match = rp_fit_match_shape(row, survey, RP_FIT_DECAY, hints, at, 0);
    const vec tau = at.size * rp_fit_width_of_shape(RP_FIT_DECAY),
              at_origin = match.amplitude * vector_exp(from / tau);
    const struct rp_fit_guess decay = {{at_origin, tau, match.offset, tau, tau}, match.explained};
    return decay;
}
