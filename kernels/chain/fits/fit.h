/* `fit` and `fit2` as planned. To a device both are a step along rows, since a plane is taken as one row.
 * method.h says how a row is fitted. Devices do that in double, as they run map: a formula may subtract
 * coordinates that single precision cannot tell apart, and the normal equations square its condition. */
#pragma once

#include "common/array.h"
#include "kernels/chain/fits/program.h"
#include "kernels/chain/use.h"

#define RP_FIT_MOST_INPUTS (RP_FIT_FIRST_OPERAND + RP_MAX_OPERANDS + RP_FIT_MOST_PARAMETERS)
#define RP_FIT_MOST_ITERATIONS 100000
#define RP_FIT_MOST_SAMPLES (1 << 30)

/* The row's sample i * width + j has value number i * down_pitch + j * across_pitch of the use's `length`. */
struct rp_fit_input {
    struct rp_use use;
    uint64_t down_pitch, across_pitch;
};

enum rp_start_source { RP_START_UNSET, RP_START_NUMBER, RP_START_OPERAND };

struct rp_fit_start {
    enum rp_start_source source; /* if unset, a built-in model guesses, and a formula takes `number` */
    unsigned input;              /* of an operand, which has one value */
    double number;
};

struct rp_fit {
    enum rp_fit_model model;
    bool is_poisson, gives_curve;
    bool has_origin;       /* the program and the guess are given x less the row's smallest */
    int count, free_count; /* of parameters, and of those whose bounds differ */
    unsigned linear;       /* a bit for each free one in which the curve is linear, all at once */
    int limit;             /* of iterations from one start */
    double tolerance;      /* in standard errors */
    double low[RP_FIT_MOST_PARAMETERS], high[RP_FIT_MOST_PARAMETERS];
    struct rp_fit_start starts[RP_FIT_MOST_PARAMETERS];
    const char *const *names; /* of the columns, even if it gives the curve */

    /* Without their operands, sample i * width + j lies at x_start + j * x_step and y_start + i * y_step, and
     * has the weight 1. */
    uint64_t width;
    double x_start, x_step, y_start, y_step;
    unsigned input_count;
    struct rp_fit_input inputs[RP_FIT_MOST_INPUTS];

    struct rp_fit_program program;
};

/* The parameters, their errors, rms and converged. */
static inline int rp_fit_columns(const struct rp_fit *fit)
{
    return 2 * fit->count + 2;
}

/* About how many additions take as long as one sample of a sweep. */
static inline double rp_fit_sample_work(const struct rp_fit *fit)
{
    return fit->program.work + (fit->count + 2) * (fit->count + 3) / 2.0 + (fit->is_poisson ? 25 : 0);
}
