#include "kernels/chain/rules.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/util.h"

static double coordinate(const struct rp_form *form, uint64_t column)
{
    return form->start + form->step * (double)column;
}

bool rp_rule_coords(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    step->out.step = arguments[0].real;
    step->out.start = arguments[1].real;
    step->out.centered = step->in.centered;
    return step->out.step > 0 || rp_fail(error, RP_INVALID, "needs step to be above 0");
}

static void keep_columns(struct rp_step *step, uint64_t first, uint64_t end, uint64_t stride)
{
    const uint64_t count = rp_divide_up(end - first, stride);
    /* A lone column's stride may be huge, and matters to its coordinates alone. */
    step->slice = (struct rp_slice){first, count > 1 ? stride : 1, count};
    step->out.length = count;
    step->out.start = coordinate(&step->in, first);
    step->out.step *= (double)stride;
}

/* Leaves `value` as it is for a part that is left out. One past 64 bits is clamped, as any slice's end is. */
static bool parse_slice_part(const char *text, int64_t *value)
{
    if (!text || !*text)
        return true;
    char *end;
    *value = strtoll(text, &end, 10);
    return !*end;
}

static uint64_t clamp_column(int64_t column, uint64_t length)
{
    return column < 0 ? length - rp_min(-(uint64_t)column, length) : rp_min((uint64_t)column, length);
}

bool rp_rule_slice(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    char *rest = arguments[0].text;
    const char *a = strsep(&rest, ":"), *b = strsep(&rest, ":");
    int64_t from = 0, to = INT64_MAX, stride = 1;
    if (!b || !parse_slice_part(a, &from) || !parse_slice_part(b, &to) || !parse_slice_part(rest, &stride))
        return rp_fail(error, RP_INVALID, "needs A:B or A:B:C in whole numbers; \"band\" takes coordinates");
    if (stride < 1)
        return rp_fail(error, RP_INVALID, "needs a stride of at least 1");

    const uint64_t first = clamp_column(from, step->in.length), end = clamp_column(to, step->in.length);
    if (first >= end)
        return rp_fail(error, RP_INVALID, "keeps no column: the columns run from 0 to %" PRIu64,
                       step->in.length - 1);
    keep_columns(step, first, end, (uint64_t)stride);
    return true;
}

static bool parse_band_end(const char *text, double *value)
{
    if (!*text)
        return true;
    char *end;
    *value = strtod(text, &end);
    return !*end && !isnan(*value);
}

/* By bisection, since a row may be too long to walk. */
static uint64_t columns_below(const struct rp_form *form, double bound)
{
    uint64_t low = 0, high = form->length;
    while (low < high) {
        const uint64_t middle = low + (high - low) / 2;
        if (coordinate(form, middle) < bound)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool rp_rule_band(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    char *high_text = arguments[0].text;
    const char *low_text = strsep(&high_text, ":");
    double low = -INFINITY, high = INFINITY;
    if (!high_text || !parse_band_end(low_text, &low) || !parse_band_end(high_text, &high))
        return rp_fail(error, RP_INVALID, "needs LOW:HIGH, each a number or left out");

    /* So that an end which names a column's coordinate takes that column, however both were rounded. */
    const double slack = 1e-6 * step->in.step;
    const uint64_t first = columns_below(&step->in, low - slack);
    const uint64_t end = columns_below(&step->in, nextafter(high + slack, INFINITY));
    if (first >= end)
        return rp_fail(error, RP_INVALID, "keeps no column: the coordinates run from %g to %g",
                       step->in.start, coordinate(&step->in, step->in.length - 1));
    keep_columns(step, first, end, 1);
    return true;
}

bool rp_rule_center(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    step->out.centered = true;
    return true;
}

bool rp_rule_window(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    step->window = (struct rp_window){.kind = arguments[0].choice, .alpha = arguments[1].real};
    return (step->window.alpha >= 0 && step->window.alpha <= 1) ||
           rp_fail(error, RP_INVALID, "needs alpha to lie from 0 to 1");
}

bool rp_rule_rfft(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    const uint64_t n = arguments[0].count ? arguments[0].count : step->in.length;
    step->transform = (struct rp_transform){.n = n, .zero_dc = step->in.centered && n >= step->in.length};
    step->out =
        (struct rp_form){.length = n / 2 + 1, .is_complex = true, .step = 1 / ((double)n * step->in.step)};
    return true;
}

bool rp_rule_to_real(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    step->out.is_complex = false;
    return true;
}

static bool fit_gives(struct rp_step *step, const char *const *names, size_t count, struct rp_error *error)
{
    step->out = (struct rp_form){.length = count, .step = 1, .named = true};
    memcpy(step->out.names, names, count * sizeof *names);
    return step->in.length >= 2 ||
           rp_fail(error, RP_INVALID, "needs at least two columns to fit, but gets one");
}

bool rp_rule_linfit(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    static const char *const names[RP_LINFIT_COLUMNS] = {"slope", "intercept", "rms"};
    const bool by_index = arguments[0].choice == 1;
    step->linfit = (struct rp_linfit){
        .x_start = by_index ? 0 : step->in.start,
        .x_step = by_index ? 1 : step->in.step,
        .intercept = arguments[1].choice == 0,
    };
    return fit_gives(step, names, RP_COUNT(names), error);
}

bool rp_rule_phasefit(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    static const char *const names[RP_PHASEFIT_COLUMNS] = {"delay", "error",     "phase",
                                                           "freq",  "amplitude", "rms"};
    static const enum rp_weights weights[] = {RP_WEIGHTS_POWER, RP_WEIGHTS_MAGNITUDE, RP_WEIGHTS_NONE};
    step->phasefit = (struct rp_phasefit){
        .weights = weights[arguments[0].choice],
        .around = rp_min(arguments[1].count, step->in.length),
        .centered = arguments[2].choice == 1,
    };
    return fit_gives(step, names, RP_COUNT(names), error);
}

static bool find_column(const struct rp_form *form, const char *name, uint8_t *column, struct rp_error *error)
{
    for (*column = 0; *column < form->length; ++*column)
        if (!strcasecmp(name, form->names[*column]))
            return true;
    rp_error_set(error, RP_INVALID, "finds no column \"%.60s\" among", name);
    for (size_t i = 0; i < form->length; i++)
        rp_append(error->message, sizeof error->message, "%s %s", i ? "," : "", form->names[i]);
    return false;
}

bool rp_rule_pick(struct rp_step *step, const struct rp_argument *arguments, struct rp_error *error)
{
    size_t count = 0;
    for (char *rest = arguments[0].text, *name; (name = strsep(&rest, ",")); count++) {
        if (count == RP_MAX_COLUMNS)
            return rp_fail(error, RP_LIMIT, "picks more than %d columns", RP_MAX_COLUMNS);
        if (!find_column(&step->in, name, &step->pick.columns[count], error))
            return false;
        step->out.names[count] = step->in.names[step->pick.columns[count]];
    }
    step->out.length = count;
    step->out.scalar = count == 1;
    return true;
}
