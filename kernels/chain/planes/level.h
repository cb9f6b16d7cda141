/* What the devices share of level. Its polynomial is a sum of terms T[a](x) T[b](y), where T are Chebyshev's
 * and a + b is at most the order. As T[a] T[c] = (T[a + c] + T[|a - c|]) / 2, the normal equations follow
 * from a few moments of each row, which one sweep over the plane sums in double.
 *
 * Past order 1, they would be ill-conditioned if the samples that count covered little of the plane. So a
 * survey, which is a sweep of order 1, first finds where those lie, and x and y are scaled to suit. */
#pragma once

#include <math.h>

#include "common/span.h"
#include "kernels/chain/plan.h"

#define RP_MAX_LEVEL_ORDER 8
#define RP_SURVEY_ORDER 1

/* A row's moments are the sums of w T[a](x) for a up to twice the order, and then those of w f T[a](x) for a
 * up to the order. */
#define RP_WEIGHT_MOMENTS(order) (2 * (order) + 1)
#define RP_ROW_MOMENTS(order) (RP_WEIGHT_MOMENTS(order) + (order) + 1)

/* Sample j lies at start + j * step. */
struct rp_level_axis {
    double start, step;
};

struct rp_level_axes {
    struct rp_level_axis down, across;
};

/* A sweep, and where things lie among the doubles of a plane's work area. A survey's axes come first. */
struct rp_level_sweep {
    int order;
    bool is_surveyed;
    struct rp_level_axes whole; /* from -1 to 1 */
    uint64_t moments;      /* for each b up to twice the order, the rows' moments times T[b](y), summed */
    uint64_t coefficients; /* one for each term */
    uint64_t triangle;     /* of the normal equations */
    uint64_t rows;         /* each row's moments */
    uint64_t end;
};

/* Terms are numbered by their degree, and then by b. */
RP_ANY_PROCESSOR static inline int rp_triangular(int n)
{
    return n * (n + 1) / 2;
}

static inline struct rp_level_sweep rp_level_sweep_of(const struct rp_form *plane, int order)
{
    const double height = (double)plane->height, width = (double)plane->length;
    const int terms = rp_triangular(order + 1);
    const struct rp_level_axes whole = {{1 / height - 1, 2 / height}, {1 / width - 1, 2 / width}};
    struct rp_level_sweep level;
    level.order = order;
    level.is_surveyed = order > RP_SURVEY_ORDER;
    level.whole = whole;
    level.moments = sizeof(struct rp_level_axes) / sizeof(double);
    level.coefficients = level.moments + (uint64_t)(RP_WEIGHT_MOMENTS(order) * RP_ROW_MOMENTS(order));
    level.triangle = level.coefficients + (uint64_t)terms;
    level.rows = level.triangle + (uint64_t)rp_triangular(terms);
    level.end = level.rows + plane->height * (uint64_t)RP_ROW_MOMENTS(order);
    return level;
}

RP_ANY_PROCESSOR static inline struct rp_level_axes rp_level_axes_of(const struct rp_level_sweep *level,
                                                                     const double *work)
{
    return level->is_surveyed ? *(const struct rp_level_axes *)work : level->whole;
}

/* An axis on which samples that were spread evenly would lie from -1 to 1. It is given the weighted means of
 * T[1] and T[2] on the whole one. */
RP_ANY_PROCESSOR static inline struct rp_level_axis rp_level_fitted_axis(struct rp_level_axis whole,
                                                                         double mean, double second)
{
    const double variance = fmax((second + 1) / 2 - mean * mean, 0.0);
    const double reach = fmin(fmax(sqrt(3 * variance), whole.step), 1 + fabs(mean));
    const struct rp_level_axis fitted = {(whole.start - mean) / reach, whole.step / reach};
    return isfinite(mean) ? fitted : whole;
}

RP_ANY_PROCESSOR static inline void rp_level_end_survey(const struct rp_level_sweep *survey, double *work)
{
    const double *sums = work + survey->moments, weight = sums[0];
    const int64_t pitch = RP_ROW_MOMENTS(RP_SURVEY_ORDER);
    struct rp_level_axes *axes = (struct rp_level_axes *)work;
    axes->down = rp_level_fitted_axis(survey->whole.down, sums[pitch] / weight, sums[2 * pitch] / weight);
    axes->across = rp_level_fitted_axis(survey->whole.across, sums[1] / weight, sums[2] / weight);
}

struct rp_level_term {
    int a, b;
};

RP_ANY_PROCESSOR static inline struct rp_level_term rp_level_next_term(struct rp_level_term term)
{
    const struct rp_level_term next = {term.a ? term.a - 1 : term.b + 1, term.a ? term.b + 1 : 0};
    return next;
}

/* The weighted sum of two terms' product. */
RP_ANY_PROCESSOR static inline double rp_level_product(const double *moments, int64_t pitch,
                                                       struct rp_level_term p, struct rp_level_term q)
{
    const int a_sum = p.a + q.a, a_gap = p.a > q.a ? p.a - q.a : q.a - p.a;
    const double *b_sum = moments + (p.b + q.b) * pitch;
    const double *b_gap = moments + (p.b > q.b ? p.b - q.b : q.b - p.b) * pitch;
    return (b_sum[a_sum] + b_sum[a_gap] + b_gap[a_sum] + b_gap[a_gap]) / 4;
}

/* From the moments to the coefficients, by Cholesky's factors. The diagonal is kept inverted. It is 0 for a
 * term that the samples cannot tell from earlier ones, which leaves that term out. */
RP_ANY_PROCESSOR static inline void rp_level_solve(const struct rp_level_sweep *level, double *work)
{
    const double least_pivot = 1e-13, *moments = work + level->moments;
    const int terms = rp_triangular(level->order + 1);
    const int64_t pitch = RP_ROW_MOMENTS(level->order);
    double *coefficients = work + level->coefficients, *triangle = work + level->triangle;
    struct rp_level_term p = {0, 0};
    for (int i = 0; i < terms; i++, p = rp_level_next_term(p)) {
        double *row = triangle + rp_triangular(i);
        const double energy = rp_level_product(moments, pitch, p, p);
        double pivot = energy, rest = moments[p.b * pitch + RP_WEIGHT_MOMENTS(level->order) + p.a];
        struct rp_level_term q = {0, 0};
        for (int j = 0; j < i; j++, q = rp_level_next_term(q)) {
            const double *earlier = triangle + rp_triangular(j);
            double sum = rp_level_product(moments, pitch, p, q);
            for (int k = 0; k < j; k++)
                sum -= row[k] * earlier[k];
            row[j] = sum * earlier[j];
            pivot -= row[j] * row[j];
            rest -= row[j] * coefficients[j];
        }
        row[i] = pivot > least_pivot * fmax(energy, moments[0]) ? 1 / sqrt(pivot) : 0;
        coefficients[i] = rest * row[i];
    }
    for (int i = terms; i-- > 0;) {
        const double *row = triangle + rp_triangular(i);
        coefficients[i] *= row[i];
        for (int j = 0; j < i; j++)
            coefficients[j] -= row[j] * coefficients[i];
    }
}

/* The coefficient of T[a](x) along the row at y, by Clenshaw's recurrence. It is 0 past the order. */
RP_ANY_PROCESSOR static inline double rp_level_row_coefficient(const struct rp_level_sweep *level,
                                                               const double *work, int a, double y)
{
    double sum = 0, later = 0;
    for (int b = level->order - a; b >= 0; b--) {
        const double next =
            work[level->coefficients + (uint64_t)(rp_triangular(a + b) + b)] + (b ? 2 * y : y) * sum - later;
        later = sum;
        sum = next;
    }
    return sum;
}
