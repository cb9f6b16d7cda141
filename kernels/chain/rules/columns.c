/* Rules of the operations that choose, move or relabel columns. */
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

/* Leaves `value` as it is if the option is left out. */
static bool parse_quotient(const struct rp_argument *option, double *value, struct rp_error *error)
{
    if (!option->text)
        return true;
    char *end;
    double divisor = 1;
    *value = strtod(option->text, &end);
    return (end != option->text && (!*end || (*end == '/' && rp_parse_real(end + 1, &divisor))) &&
            divisor != 0 && isfinite(*value /= divisor)) ||
           rp_fail(error, RP_INVALID, "needs %s to be a finite number, not \"%.60s\"", option->key,
                   option->text);
}

bool rp_rule_coords(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_form *out = &draft->step->out;
    out->step = 1;
    out->start = 0;
    out->centered = draft->step->in.centered;
    return parse_quotient(rp_option(draft, "step"), &out->step, error) &&
           parse_quotient(rp_option(draft, "start"), &out->start, error) &&
           (out->step != 0 || rp_fail(error, RP_INVALID, "needs a step other than 0"));
}

bool rp_rule_flip(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    step->out.start = coordinate(&step->in, step->in.length - 1);
    step->out.step = -step->in.step;
    step->out.bins = RP_NOT_FFT;
    return true;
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

bool rp_parse_ends(char **text, uint64_t length, uint64_t *first, uint64_t *end)
{
    const char *a = strsep(text, ":"), *b = strsep(text, ":");
    int64_t from = 0, to = INT64_MAX;
    if (!b || !parse_slice_part(a, &from) || !parse_slice_part(b, &to))
        return false;
    *first = clamp_column(from, length);
    *end = clamp_column(to, length);
    return true;
}

bool rp_rule_slice(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    char *rest = draft->arguments[0].text;
    uint64_t first, end;
    int64_t stride = 1;
    if (!rp_parse_ends(&rest, step->in.length, &first, &end) || !parse_slice_part(rest, &stride))
        return rp_fail(error, RP_INVALID, "needs A:B or A:B:C in whole numbers; \"band\" takes coordinates");
    if (stride < 1)
        return rp_fail(error, RP_INVALID, "needs a stride of at least 1");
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

bool rp_rule_band(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    char *high_text = draft->arguments[0].text;
    const char *low_text = strsep(&high_text, ":");
    double low = -INFINITY, high = INFINITY;
    if (!high_text || !parse_band_end(low_text, &low) || !parse_band_end(high_text, &high))
        return rp_fail(error, RP_INVALID, "needs LOW:HIGH, each a number or left out");

    /* So that an end which names a column's coordinate takes that column, however both were rounded. */
    const double slack = 1e-6 * fabs(step->in.step);
    /* Falling coordinates are searched as their negatives, which rise. */
    const bool falls = step->in.step < 0;
    const struct rp_form rising = {.length = step->in.length,
                                   .start = falls ? -step->in.start : step->in.start,
                                   .step = fabs(step->in.step)};
    const uint64_t first = columns_below(&rising, (falls ? -high : low) - slack);
    const uint64_t end = columns_below(&rising, nextafter((falls ? -low : high) + slack, INFINITY));
    /* A filter that is open below is meant as a low-pass, which needs the negative frequencies. */
    step->seeks_negative = !falls && low < 0 && (isfinite(low) || step->kernel == RP_KERNEL_KEEP);
    if (first >= end)
        return rp_fail(error, RP_INVALID, "keeps no column: the coordinates run from %g to %g%s",
                       step->in.start, coordinate(&step->in, step->in.length - 1),
                       !falls && high < 0 && step->in.bins == RP_BINS_FROM_ZERO
                           ? "; for negative frequencies, put \"fftshift\" before it"
                           : "");
    keep_columns(step, first, end, 1);
    return true;
}

bool rp_rule_keep(struct rp_draft *draft, struct rp_error *error)
{
    const struct rp_form whole = draft->step->out;
    const bool found = rp_rule_band(draft, error);
    draft->step->out = whole;
    return found;
}

/* For an even length, the two shifts move the samples alike. */
static void shift_bins(struct rp_step *step, bool undoes)
{
    const uint64_t half = step->in.length / 2;
    step->shift = undoes ? step->in.length - half : half;
    step->out.start += (undoes ? 1 : -1) * (double)half * step->in.step;
    const bool restores = step->in.bins == RP_BINS_SHIFTED && (undoes || step->in.length % 2 == 0);
    if (step->in.bins)
        step->out.bins = restores ? RP_BINS_FROM_ZERO : RP_BINS_SHIFTED;
}

bool rp_rule_fftshift(struct rp_draft *draft, struct rp_error *error)
{
    shift_bins(draft->step, false);
    return true;
}

bool rp_rule_ifftshift(struct rp_draft *draft, struct rp_error *error)
{
    shift_bins(draft->step, true);
    return true;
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

bool rp_rule_pick(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const char **names = rp_plan_alloc(draft->plan, RP_MAX_COLUMNS * sizeof *names, error);
    if (!names)
        return false;
    size_t count = 0;
    for (char *rest = draft->arguments[0].text, *name; (name = strsep(&rest, ",")); count++) {
        if (count == RP_MAX_COLUMNS)
            return rp_fail(error, RP_LIMIT, "picks more than %d columns", RP_MAX_COLUMNS);
        if (!find_column(&step->in, name, &step->pick.columns[count], error))
            return false;
        names[count] = step->in.names[step->pick.columns[count]];
    }
    step->out.names = names;
    step->out.length = count;
    step->out.scalar = count == 1;
    return true;
}
