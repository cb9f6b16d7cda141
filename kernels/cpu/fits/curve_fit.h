/* fit, on the lanes of one vector of doubles. meson builds curve_solver.c with the double variants alone, and
 * curve_fit.c hands it either precision's tiles. */
#pragma once

#include "kernels/chain/fits/fit.h"
#include "kernels/cpu/tile/wide.h"

/* So many samples go through each instruction of the program at once. */
#define CURVE_BLOCK ((size_t)32)

/* A value for each sample. A pitch of 0 makes one serve for all. */
struct rp_wide_series {
    wide *values;
    size_t pitch;
};

struct rp_curve_rows {
    const struct rp_step *step;
    unsigned lanes; /* a bit for each that has a row to fit */
    /* The solver may change these. x, y and the weights are always among the inputs. */
    wide *samples;
    struct rp_wide_series inputs[RP_FIT_MOST_INPUTS];
    wide *work;   /* rp_curve_work of them */
    wide *result; /* the columns or the curve. It may be `samples` */
};

static inline size_t rp_curve_work(const struct rp_fit *fit)
{
    const struct rp_fit_program *program = &fit->program;
    return (size_t)program->hoisted + (size_t)(program->slots - program->hoisted) * CURVE_BLOCK;
}

#define rp_fit_curves PER_ISA(rp_fit_curves)
void rp_fit_curves(const struct rp_curve_rows *rows);
