/* What a fit sums over a row's samples, written once for both devices. On the CPU a `vec` holds several rows,
 * one in each lane. On the GPU it is a double, and a team of threads shares the row. So a branch on a
 * value may only skip work, and never change a row's result. Beside what method.h asks for, the includer
 * defines:
 *
 *     vec, mask, and vector.h's splat, choose, any, smaller, larger, square_root and nearest
 *     vector_exp, vector_log, vector_sin, vector_cos and vector_atan2
 *     the type fit_row        with `int length, width`: all its samples, and those in a row of the plane
 *     fit_x, fit_y(row, j)    sample j's coordinates
 *     fit_weight(row, j)      its weight, or 0 if that is not above 0. Such a sample does not count
 *     fit_sample(row, j)      its value, or 0 if its weight is
 *     FIT_EACH(row, j)        a loop over this thread's share of the samples
 *     FIT_EACH_BETWEEN(row, j, first, end)   the part of that loop from one of its samples
 *     fit_total, fit_most(row, value)        the sum and the largest of the team's values, on each thread
 *     fit_any_row(mask)       whether it holds in any of the rows that must make those calls together */
#pragma once

#include "kernels/chain/fits/method.h"

/* One sample's part in struct rp_fit_sums. One of weight 0 has none, even if the model is NaN there. */
struct rp_fit_terms {
    vec cost, squares, pull, weight;
};

#define FIT_FAINT_COUNT 1e-4

/* For counts, the cost is the deviance and the curvature is Fisher's information. That grows without limit as
 * the curve nears 0, and would hold it there. So where nothing was counted and next to nothing is expected,
 * the deviance goes on as the parabola that joins it smoothly. */
FIT_INLINE struct rp_fit_terms rp_fit_terms_of(bool is_poisson, vec sample, vec weight, vec model)
{
    const vec residual = sample - model, pull = weight * residual;
    struct rp_fit_terms terms = {pull * residual, pull * residual, pull, weight};
    if (is_poisson) {
        const mask is_faint = (sample == 0) & (model < FIT_FAINT_COUNT);
        const vec inverse = 1 / choose(is_faint, splat(FIT_FAINT_COUNT), larger(model, splat(1e-100)));
        const vec likelihood = sample * vector_log(choose(sample > 0, sample * inverse, splat(1)));
        const vec deviance = choose(model < 0, splat(FIT_HUGE), 2 * weight * (likelihood - residual));
        terms.pull = pull * inverse;
        terms.weight = weight * inverse;
        terms.cost = choose(is_faint, weight * FIT_FAINT_COUNT + terms.pull * residual, deviance);
    }
    return terms;
}

struct rp_fit_extent {
    vec least, most;
};

FIT_INLINE struct rp_fit_extent rp_fit_no_extent(void)
{
    const struct rp_fit_extent none = {splat(FIT_HUGE), splat(-FIT_HUGE)};
    return none;
}

FIT_INLINE void rp_fit_extend(struct rp_fit_extent *extent, mask counts, vec value)
{
    extent->least = choose(counts, smaller(value, extent->least), extent->least);
    extent->most = choose(counts, larger(value, extent->most), extent->most);
}

FIT_INLINE struct rp_fit_extent rp_fit_team_extent(const fit_row *row, struct rp_fit_extent own)
{
    const struct rp_fit_extent whole = {-fit_most(row, -own.least), fit_most(row, own.most)};
    return whole;
}

/* The smallest x. A decay's amplitude is reported there, so its weights have no say. A tone's origin must lie
 * near the samples that count. */
FIT_INLINE vec rp_fit_origin(const fit_row *row, int model)
{
    vec least = splat(FIT_HUGE);
    FIT_EACH (row, j) {
        const vec lower = smaller(fit_x(row, j), least);
        least = model == RP_FIT_DECAY ? lower : choose(fit_weight(row, j) > 0, lower, least);
    }
    return -fit_most(row, -least);
}

struct rp_fit_survey {
    vec freedom; /* the samples that count, less the free parameters. A row is fitted only if it is above 0 */
    vec weight, mean;
    vec energy;  /* of weight * sample^2, or for counts weight * sample: the scale of the cost's rounding */
    vec scatter; /* of weight * (sample - mean)^2; or more, where the mean leaves too few digits for it */
};

/* A row has no freedom if a sample is not finite, a count is negative, or it is flat under a built-in model.
 */
FIT_INLINE struct rp_fit_survey rp_fit_survey_row(const fit_row *row, int model, bool is_poisson,
                                                  int free_count)
{
    vec count = splat(0), weights = count, sum = count, energy = count;
    struct rp_fit_extent samples = rp_fit_no_extent();
    FIT_EACH (row, j) {
        const vec weight = fit_weight(row, j), sample = fit_sample(row, j);
        count += choose(weight > 0, splat(1), splat(0));
        weights += weight;
        sum += weight * sample;
        energy += weight * sample * sample;
        rp_fit_extend(&samples, weight > 0, sample);
    }
    samples = rp_fit_team_extent(row, samples);
    sum = fit_total(row, sum);
    weights = fit_total(row, weights);
    energy = fit_total(row, energy);
    vec freedom = choose(energy < FIT_HUGE, fit_total(row, count) - (double)free_count, splat(0));
    if (is_poisson)
        freedom = choose(samples.least < 0, splat(0), freedom);
    if (model != RP_FIT_FORMULA)
        freedom = choose(samples.least < samples.most, freedom, splat(0));
    const vec mean = sum / weights;
    const struct rp_fit_survey survey = {freedom, weights, mean, is_poisson ? sum : energy,
                                         (1 + 1e-12) * energy - sum * mean};
    return survey;
}
