/* Estimates how long a row takes, in nanoseconds of one CPU core with AVX2. The engine and the devices size
 * and place chunks by it. It is read from the plan alone, so it is the same on every machine. */
#pragma once

#include "kernels/chain/plan.h"

/* The units of work in one row of a step. */
typedef double rp_work(const struct rp_step *step);

struct rp_cost {
    double ns;     /* for each unit, in single precision */
    rp_work *work; /* NULL counts the real values of the step's input or output, whichever has more */
};

rp_work rp_input_work;     /* the values of the input alone */
rp_work rp_transform_work; /* n log n */
rp_work rp_matmul_work;    /* real products */
rp_work rp_map_work;       /* additions, or their worth in other instructions */
rp_work rp_fit_work;       /* the same, for a usual count of iterations */
rp_work rp_escape_work;    /* iterations, if no sample escapes */
rp_work rp_resample_work;  /* real products */
rp_work rp_detrend_work;   /* values, for each term of the polynomial */
rp_work rp_medfilt_work;   /* comparisons */
rp_work rp_welch_work;     /* that of all its transforms */
rp_work rp_filter_work;    /* values that go through a section */
rp_work rp_convolve_work;  /* real products, or their worth in transforms */
rp_work rp_smooth_work;    /* real products */
rp_work rp_stencil_work;   /* real products */
rp_work rp_ramp_work;      /* n log n, for a view's transforms */

double rp_step_cost(const struct rp_plan *plan, const struct rp_step *step, struct rp_cost cost);
/* Of a row's whole way, once its steps have their costs. */
double rp_plan_cost(const struct rp_plan *plan);
