/* Runs a fit's program over the samples of a vector's rows. */
#pragma once

#include "kernels/cpu/fits/curve_fit.h"
#include "kernels/cpu/tile/vector_math.h"

/* What the shared method asks of a device. Each lane has a team of one. */
#define FIT_INLINE INLINE
#define FIT_UNROLL
#define FIT_FMA(a, b, c) ((a) * (b) + (c))
#define FIT_ROOM RP_FIT_MOST_PARAMETERS
/* NOLINTBEGIN(bugprone-macro-parentheses): `j` is declared */
#define FIT_EACH_BETWEEN(row, j, first, end) \
    for (int j = (rp_checkpoint(2.0 * ((end) - (first))), first); j < (end); j++)
#define FIT_EACH(row, j) FIT_EACH_BETWEEN (row, j, 0, (row)->length)
/* NOLINTEND(bugprone-macro-parentheses) */
#define fit_any_row any
#define fit_total(row, value) (value)
#define fit_most(row, value) (value)
#define fit_sample(row, j) (row)->samples[j]
#define fit_x(row, j) (row)->x[j]
#define fit_y(row, j) (row)->y.values[(size_t)(j) * (row)->y.pitch]
#define fit_weight(row, j) (row)->weights.values[(size_t)(j) * (row)->weights.pitch]

typedef struct {
    int length, width;
    const vec *samples, *x;
    struct rp_wide_series y, weights;
} fit_row;

#include "kernels/chain/fits/samples.h"

/* struct rp_fit_sums, for every lane. */
struct rp_curve_sums {
    vec cost, squares, pull[FIT_ROOM], curvature[FIT_AT(FIT_ROOM, 0)];
};

#define rp_sweep_curves PER_ISA(rp_sweep_curves)
#define rp_draw_curves PER_ISA(rp_draw_curves)
void rp_sweep_curves(const struct rp_curve_rows *rows, const vec *parameters, struct rp_curve_sums *sums);
/* Into the result. */
void rp_draw_curves(const struct rp_curve_rows *rows, const vec *parameters);
