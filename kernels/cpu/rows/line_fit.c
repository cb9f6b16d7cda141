/* Means and least-squares lines: dc, detrend and linfit. */
#include "kernels/cpu/rows/baseline.h"
#include "kernels/cpu/rows/points.h"

/* The columns, counted from the point that a fitted line turns about. */
struct ramp {
    real inverse_energy; /* 1 over the sum of their squares, or 0 if that is 0 */
    real at[];
};

static void prepare_ramp(struct rp_cpu_program *program, struct rp_stage *stage, double pivot)
{
    const size_t length = stage->step->in.length;
    struct ramp *ramp = rp_cpu_program_keep(program, sizeof *ramp + length * sizeof(real));
    if (!ramp)
        return;
    for (size_t j = 0; j < length; j++)
        ramp->at[j] = (real)((double)j - pivot);
    const double n = (double)length, middle = (n - 1) / 2 - pivot;
    const double energy = n * ((n * n - 1) / 12 + middle * middle);
    ramp->inverse_energy = energy > 0 ? (real)(1 / energy) : 0;
    stage->tables = ramp;
}

static double middle_column(const struct rp_step *step)
{
    return (double)(step->in.length - 1) / 2;
}

/* For each column, of the line through `level` at the pivot. */
INLINE vec fit_slope(const struct ramp *ramp, const vec *y, size_t pitch, size_t length, vec level)
{
    return SUM_OVER(j, length, (y[j * pitch] - level) * ramp->at[j]) * ramp->inverse_energy;
}

static void dc(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_form *in = &stage->step->in;
    if (in->is_complex) {
        for (size_t part = 0; part < 2; part++)
            take_off_mean(tile->data + part, 2, in->length);
    } else {
        take_off_mean(tile->data, 1, in->length);
    }
}

static void prepare_detrend(struct rp_cpu_program *program, struct rp_stage *stage)
{
    if (stage->step->detrend_order <= 1)
        prepare_ramp(program, stage, middle_column(stage->step));
}

static void take_off_line(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct ramp *ramp = stage->tables;
    const size_t length = stage->step->in.length, parts = parts_of(&stage->step->in);
    dc(stage, tile);
    for (size_t part = 0; part < parts; part++) {
        vec *y = tile->data + part;
        const vec slope = fit_slope(ramp, y, parts, length, splat(0));
        for (size_t j = 0; j < length; j++)
            y[j * parts] -= slope * ramp->at[j];
    }
}

static void detrend(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const size_t parts = parts_of(&step->in);
    if (step->detrend_order <= 1)
        take_off_line(stage, tile);
    else
        for (size_t part = 0; part < parts; part++)
            rp_take_off_polynomial(tile->data + part, parts, step->in.length, step->detrend_order);
}

/* The column at which x is 0. */
static double origin_column(const struct rp_step *step)
{
    return -step->linfit.x_start / step->linfit.x_step;
}

static double pivot_column(const struct rp_step *step)
{
    return step->linfit.intercept ? middle_column(step) : origin_column(step);
}

static bool has_operands(const struct rp_step *step)
{
    return step->operand.source || step->weights.source;
}

static void prepare_linfit(struct rp_cpu_program *program, struct rp_stage *stage)
{
    const struct rp_step *step = stage->step;
    if (has_operands(step))
        program->room = rp_max(program->room, rp_points_room(step));
    else
        prepare_ramp(program, stage, pivot_column(step));
}

static void plain_linfit(const struct rp_stage *stage, struct rp_tile *tile)
{
    const struct rp_step *step = stage->step;
    const struct ramp *ramp = stage->tables;
    const size_t length = step->in.length;
    vec *y = tile->data;
    const vec level = step->linfit.intercept ? SUM_OVER(j, length, y[j]) / (real)length : splat(0);
    const vec slope = fit_slope(ramp, y, 1, length, level);

    /* From the residuals themselves: a difference of sums would cancel just when the fit is good. */
    const vec squares = SUM_OVER(j, length, squared((y[j] - level) - slope * ramp->at[j]));
    y[RP_LINFIT_SLOPE] = slope / (real)step->linfit.x_step;
    y[RP_LINFIT_INTERCEPT] = level + slope * (real)(origin_column(step) - pivot_column(step));
    y[RP_LINFIT_RMS] = square_root(squares / (real)length);
}

static void linfit(const struct rp_stage *stage, struct rp_tile *tile)
{
    if (has_operands(stage->step))
        rp_fit_points(stage->step, tile);
    else
        plain_linfit(stage, tile);
}

const struct rp_cpu_kernel KERNEL(dc) = {.run = dc};
const struct rp_cpu_kernel KERNEL(detrend) = {prepare_detrend, detrend};
const struct rp_cpu_kernel KERNEL(linfit) = {prepare_linfit, linfit};
