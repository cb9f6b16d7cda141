/* What a fit sums over a row's samples, written once for both devices. On the CPU a `vec` holds several rows,
 * one in each lane. On the GPU it is a double, and a team of threads shares the row. So nothing here branches
 * on a value. Beside what fit_method.h asks for, the includer defines:
 *
 *     vec, mask, and vector.h's splat, choose, smaller, larger, absolute, square_root and nearest
 *     vector_exp, vector_log, vector_sin, vector_cos and vector_atan2
 *     the type fit_row        with `int length, width`: all its samples, and those in a row of the plane
 *     fit_x, fit_y(row, j)    sample j's coordinates, where a decay's x may have its origin taken off or not
 *     fit_weight(row, j)      its weight, or 0 if that is not above 0
 *     fit_sample(row, j)      its value, or 0 if its weight is
 *     FIT_EACH(row, j, end)   a loop over this thread's share of the samples before `end`
 *     fit_total, fit_most(row, value)   the sum and the largest of the team's values, for all of the team */
#pragma once

#include "kernels/chain/fits/fit_method.h"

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

/* Of x, or of y, over the samples before `end`, whatever their weights. */
FIT_INLINE struct rp_fit_extent rp_fit_extent_of(const fit_row *row, int end, bool is_down)
{
    vec least = splat(FIT_HUGE), most = splat(-FIT_HUGE);
    FIT_EACH (row, j, end) {
        const vec at = is_down ? fit_y(row, j) : fit_x(row, j);
        least = smaller(at, least);
        most = larger(at, most);
    }
    const struct rp_fit_extent extent = {-fit_most(row, -least), fit_most(row, most)};
    return extent;
}

struct rp_fit_survey {
    vec freedom; /* the samples that count, less the free parameters. A row is fitted only if it is above 0 */
    vec weight, mean;
    vec energy; /* of weight * sample^2, or for counts weight * sample: the scale of the cost's rounding */
};

/* A row has no freedom if a sample is not finite, a count is negative, or it is flat under a built-in model.
 */
FIT_INLINE struct rp_fit_survey rp_fit_survey_row(const fit_row *row, int model, bool is_poisson,
                                                  int free_count)
{
    vec count = splat(0), weights = count, sum = count, energy = count;
    vec least = splat(FIT_HUGE), most = splat(-FIT_HUGE);
    FIT_EACH (row, j, row->length) {
        const vec weight = fit_weight(row, j), sample = fit_sample(row, j);
        count += choose(weight > 0, splat(1), splat(0));
        weights += weight;
        sum += weight * sample;
        energy += weight * sample * sample;
        least = choose(weight > 0, smaller(sample, least), least);
        most = choose(weight > 0, larger(sample, most), most);
    }
    least = -fit_most(row, -least);
    most = fit_most(row, most);
    sum = fit_total(row, sum);
    weights = fit_total(row, weights);
    energy = fit_total(row, energy);
    vec freedom = choose(energy < FIT_HUGE, fit_total(row, count) - (double)free_count, splat(0));
    if (is_poisson)
        freedom = choose(least < 0, splat(0), freedom);
    if (model != RP_FIT_FORMULA)
        freedom = choose(least < most, freedom, splat(0));
    const struct rp_fit_survey survey = {freedom, weights, sum / weights, is_poisson ? sum : energy};
    return survey;
}
