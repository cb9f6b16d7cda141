/* Rules of the operations that compute on a row as a whole. */
#include <inttypes.h>
#include <math.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/rows/polynomial.h"
#include "kernels/chain/rules.h"

bool rp_rule_dc(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->out.centered = true;
    return true;
}

bool rp_read_order(const struct rp_draft *draft, int most, int *order, struct rp_error *error)
{
    const char *text = rp_option(draft, "order")->text;
    uint64_t count = 1;
    if (text && (!rp_parse_count(text, &count) || count > (uint64_t)most))
        return rp_fail(error, RP_INVALID, "needs order to be a whole number from 0 to %d, not \"%.60s\"",
                       most, text);
    *order = (int)count;
    return true;
}

bool rp_rule_detrend(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    int order;
    if (!rp_read_order(draft, RP_MAX_DETREND_ORDER, &order, error))
        return false;
    if (order == 0)
        step->kernel = RP_KERNEL_DC;
    step->detrend_order = (int)rp_min((uint64_t)order, step->in.length - 1); /* which meets every sample */
    return rp_rule_dc(draft, error);
}

static bool check_alpha(const struct rp_window *window, struct rp_error *error)
{
    return (window->alpha >= 0 && window->alpha <= 1) ||
           rp_fail(error, RP_INVALID, "needs alpha to lie from 0 to 1");
}

bool rp_rule_window(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->window = (struct rp_window){draft->arguments[0].choice, rp_option(draft, "alpha")->real};
    return check_alpha(&draft->step->window, error);
}

bool rp_check_window_fits(const struct rp_step *step, uint64_t size, struct rp_error *error)
{
    return size <= step->in.length ||
           rp_fail(error, RP_INVALID, "has a window longer than the row, which has %" PRIu64 " columns",
                   step->in.length);
}

bool rp_rule_welch(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const uint64_t n = step->transform.n = draft->arguments[0].count;
    if (!rp_check_window_fits(step, n, error))
        return false;
    const uint64_t hop = rp_min(rp_option_count(draft, "hop", n - n / 2), step->in.length);
    step->welch = (struct rp_welch){
        .hop = hop,
        .windows = (step->in.length - n) / hop + 1,
        .window = {rp_option(draft, "window")->choice, rp_option(draft, "alpha")->real, .is_periodic = true},
    };
    step->out = (struct rp_form){
        .length = step->in.is_complex ? n : n / 2 + 1,
        .step = 1 / ((double)n * fabs(step->in.step)),
        .bins = step->in.is_complex ? RP_BINS_FROM_ZERO : RP_NOT_FFT,
    };
    return check_alpha(&step->welch.window, error);
}

/* Sets up a transform with complex output of n columns, and returns n. */
static uint64_t transform(struct rp_draft *draft, uint64_t usual_n)
{
    struct rp_step *step = draft->step;
    const uint64_t n = rp_option_count(draft, "n", usual_n);
    step->transform.n = n;
    step->out = (struct rp_form){.length = n, .is_complex = true, .step = 1 / ((double)n * step->in.step)};
    return n;
}

bool rp_rule_ifft(struct rp_draft *draft, struct rp_error *error)
{
    transform(draft, draft->step->in.length);
    return true;
}

bool rp_rule_fft(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const uint64_t n = transform(draft, step->in.length);
    step->transform.zero_dc = step->in.centered && n >= step->in.length;
    step->out.bins = RP_BINS_FROM_ZERO;
    return true;
}

bool rp_rule_rfft(struct rp_draft *draft, struct rp_error *error)
{
    rp_rule_fft(draft, error);
    draft->step->out.length = draft->step->transform.n / 2 + 1;
    draft->step->out.bins = RP_NOT_FFT; /* it has no negative frequencies to misplace */
    return true;
}

bool rp_rule_irfft(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    if (step->in.start != 0)
        return rp_fail(
            error, RP_INVALID,
            "needs columns that start at 0, but they start at %g; use \"keep\" in place of \"band\"",
            step->in.start);
    if (step->in.length == 1 && !rp_option(draft, "n")->count)
        return rp_fail(error, RP_INVALID, "makes no samples of one bin; say how many with n=");
    transform(draft, 2 * (step->in.length - 1));
    step->out.is_complex = false;
    return true;
}

bool rp_rule_hilbert(struct rp_draft *draft, struct rp_error *error)
{
    draft->step->transform.n = draft->step->in.length;
    return rp_rule_to_complex(draft, error);
}

bool rp_rule_bin(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const uint64_t size = step->bin_size = draft->arguments[0].count;
    step->out.length /= size;
    step->out.start += (double)(size - 1) / 2 * step->in.step;
    step->out.step *= (double)size;
    return step->out.length ||
           rp_fail(error, RP_INVALID, "has bins longer than the row, which has %" PRIu64 " columns",
                   step->in.length);
}

static bool check_fittable(const struct rp_step *step, struct rp_error *error)
{
    return step->in.length >= 2 ||
           rp_fail(error, RP_INVALID, "needs at least two columns to fit, but gets one");
}

bool rp_use_real_array(struct rp_draft *draft, const char *word, const char *key, const char *choices,
                       struct rp_use *use, struct rp_error *error)
{
    if (*word != '@')
        return rp_fail(error, RP_INVALID, "needs %s to be %s, not \"%.60s\"", key, choices, word);
    return rp_use_row(draft, word, use, error) &&
           (!use->is_complex || rp_fail(error, RP_INVALID, "needs real %s, but %s is complex", key, word));
}

bool rp_rule_linfit(struct rp_draft *draft, struct rp_error *error)
{
    static const char *const names[RP_LINFIT_COLUMNS] = {"slope", "intercept", "rms"};
    struct rp_step *step = draft->step;
    const char *x = rp_option(draft, "x")->text, *weights = rp_option(draft, "weights")->text;
    unsigned choice = 0;
    if (!check_fittable(step, error))
        return false;
    if (x && !rp_parse_choice(x, "coord|index", &choice) &&
        !rp_use_real_array(draft, x, "x", "coord, index or @NAME", &step->operand, error))
        return false;
    if (weights && !rp_use_real_array(draft, weights, "weights", "@NAME", &step->weights, error))
        return false;

    if (step->operand.source)
        rp_keep_precision(draft->plan, &step->operand);

    const bool by_coordinate = !step->operand.source && choice == 0;
    step->linfit = (struct rp_linfit){
        .x_start = by_coordinate ? step->in.start : 0,
        .x_step = by_coordinate ? step->in.step : 1,
        .intercept = rp_option(draft, "intercept")->choice == 0,
    };
    step->out = rp_named_form(names, RP_COUNT(names));
    return true;
}

bool rp_rule_phasefit(struct rp_draft *draft, struct rp_error *error)
{
    static const char *const names[RP_PHASEFIT_COLUMNS] = {"delay", "error",     "phase",
                                                           "freq",  "amplitude", "rms"};
    static const enum rp_weights weights[] = {RP_WEIGHTS_POWER, RP_WEIGHTS_MAGNITUDE, RP_WEIGHTS_NONE};
    struct rp_step *step = draft->step;
    step->phasefit = (struct rp_phasefit){
        .weights = weights[rp_option(draft, "weights")->choice],
        .around = rp_min(rp_option(draft, "around")->count, step->in.length),
        .centered = rp_option(draft, "range")->choice == 1,
    };
    step->out = rp_named_form(names, RP_COUNT(names));
    return check_fittable(step, error);
}

bool rp_rule_peak(struct rp_draft *draft, struct rp_error *error)
{
    static const char *const names[RP_PEAK_COLUMNS] = {"position", "value"};
    draft->step->out = rp_named_form(names, RP_COUNT(names));
    draft->step->refines = rp_option(draft, "refine")->choice == 1;
    return true;
}

/* The output is complex if the row or the operand is. */
static void gives_columns(struct rp_step *step, uint64_t length, bool scalar)
{
    step->out = (struct rp_form){.length = length,
                                 .is_complex = step->in.is_complex || step->operand.is_complex,
                                 .step = 1,
                                 .scalar = scalar};
}

bool rp_rule_reduce(struct rp_draft *draft, struct rp_error *error)
{
    gives_columns(draft->step, 1, true);
    return true;
}

bool rp_rule_dot(struct rp_draft *draft, struct rp_error *error)
{
    return rp_use_row(draft, draft->arguments[0].text, &draft->step->operand, error) &&
           rp_rule_reduce(draft, error);
}

bool rp_rule_resample(struct rp_draft *draft, struct rp_error *error)
{
    static const enum rp_interpolation methods[] = {RP_CUBIC, RP_LINEAR, RP_LANCZOS};
    struct rp_step *step = draft->step;
    if (!rp_use_positions(draft, draft->arguments[0].text, &step->operand, error))
        return false;
    rp_keep_precision(draft->plan, &step->operand);
    step->interpolation = methods[rp_option(draft, "method")->choice];
    gives_columns(step, step->operand.length, false);
    return true;
}

bool rp_rule_matmul(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    if (!rp_use_matrix(draft, draft->arguments[0].text, &step->operand, error))
        return false;
    gives_columns(step, draft->plan->operands[step->operand.index].columns, false);
    return true;
}
