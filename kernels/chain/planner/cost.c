#include "kernels/chain/planner/cost.h"

#include <math.h>

#include "kernels/chain/fits/fit.h"
#include "kernels/chain/rows/welch.h"
#include "kernels/chain/tomography/ramp.h"

#define STEP_NS 1.0  /* a row's share of starting a step on its tile */
#define VALUE_NS 0.3 /* to load or to store one real value */

/* A length with a large prime factor takes two transforms of twice its size, and products between them. */
#define AWKWARD_LENGTH_FACTOR 5.0

/* In double, since a row that will be refused as too long may have more than 64 bits can count. */
static double values_of(const struct rp_form *form)
{
    return (double)form->length * fmax((double)form->height, 1) * (form->is_complex ? 2 : 1);
}

double rp_input_work(const struct rp_step *step)
{
    return values_of(&step->in);
}

/* A prime factor p costs each point about p / 4 butterflies, and no less than the log2(p) of a power
 * of two. */
double rp_transform_work(const struct rp_step *step)
{
    const double n = (double)step->transform.n;
    uint64_t rest = step->transform.n;
    double passes = 1;
    for (unsigned factor = 2; factor <= RP_LARGEST_RADIX && rest > 1; factor++)
        for (; rest % factor == 0; rest /= factor)
            passes += fmax(log2(factor), factor / 4.0);
    return n * (rest > 1 ? AWKWARD_LENGTH_FACTOR * log2(n) : passes);
}

double rp_matmul_work(const struct rp_step *step)
{
    return values_of(&step->in) * (double)step->out.length * (step->operand.is_complex ? 2 : 1);
}

double rp_map_work(const struct rp_step *step)
{
    return values_of(&step->out) * step->map->formula.work;
}

/* A row may take far longer, up to its limit, so devices stop at checkpoints by the work that they
 * have done. */
double rp_fit_work(const struct rp_step *step)
{
    const struct rp_fit *fit = step->fit;
    const double samples = values_of(&step->in), usual = fmin(fit->limit + 1, fit->model ? 8 : 20);
    const double sweeps = fmax(usual, fit->limit / 100.0); /* so that no row takes very much longer */
    const double guess = fit->model == RP_FIT_SINE ? 12 * fmin(samples, 512) + 300 : fit->model ? 100 : 0;
    return samples * guess + sweeps * (samples * rp_fit_sample_work(fit) + 1000 + 4 * pow(fit->count, 3));
}

double rp_escape_work(const struct rp_step *step)
{
    return (double)step->in.length * (double)step->escape.limit;
}

/* Rows that have their own positions cannot share a vector's work. */
double rp_resample_work(const struct rp_step *step)
{
    return values_of(&step->out) * 2 * step->interpolation * (step->operand.source == RP_STREAMED ? 6 : 1);
}

double rp_detrend_work(const struct rp_step *step)
{
    return values_of(&step->in) * (step->detrend_order + 1);
}

/* Past a few hundred samples, a window is kept in heaps, whose time hardly grows. */
double rp_medfilt_work(const struct rp_step *step)
{
    return values_of(&step->in) * (8 + fmin((double)step->median_size, 500));
}

double rp_welch_work(const struct rp_step *step)
{
    return rp_transform_work(step) * (double)rp_welch_transforms(step);
}

double rp_filter_work(const struct rp_step *step)
{
    return values_of(&step->in) * (step->filter.count + 1) * (step->filter.padding ? 2 : 1);
}

double rp_convolve_work(const struct rp_step *step)
{
    const double taps = (double)step->convolution.count;
    if (step->transform.n)
        return (values_of(&step->out) + taps) * 8 * log2(taps);
    return values_of(&step->out) * (taps + 4) *
           (step->operand.is_complex || step->operand.source == RP_STREAMED ? 4 : 1);
}

double rp_smooth_work(const struct rp_step *step)
{
    return values_of(&step->in) * (step->smoothing.size + 4);
}

double rp_stencil_work(const struct rp_step *step)
{
    return values_of(&step->in) * (step->stencil.count + 2); /* and two copies, through its delay line */
}

/* A few rows take as long as a whole tile. */
double rp_ramp_work(const struct rp_step *step)
{
    const double length = (double)rp_ramp_length(step->scan);
    return fmax((double)rp_rows_seen(step->scan).count, 16) * length * log2(length);
}

/* A vector holds half as many doubles. */
static double precision_factor(const struct rp_plan *plan)
{
    return plan->is_double ? 2 : 1;
}

double rp_step_cost(const struct rp_plan *plan, const struct rp_step *step, struct rp_cost cost)
{
    if (step->kernel == RP_KERNEL_NONE)
        return 0;
    const double units = cost.work ? cost.work(step) : fmax(values_of(&step->in), values_of(&step->out));
    return STEP_NS + cost.ns * units * precision_factor(plan);
}

double rp_plan_cost(const struct rp_plan *plan)
{
    double values = (double)plan->load.slice.count * (rp_type_is_complex(plan->load.type) ? 2 : 1);
    for (size_t i = 0; i < plan->operand_count; i++)
        values += (double)plan->operands[i].streamed_length;
    double cost = VALUE_NS * (values + values_of(&plan->result)) * precision_factor(plan);
    for (size_t i = 0; i < plan->step_count; i++)
        cost += plan->steps[i].cost;
    return cost;
}
