#include "client/cli/picture/ticks.h"

#include <math.h>
#include <stdio.h>

#include "common/text.h"
#include "common/util.h"

struct range range_between(double low, double high)
{
    if (low < high)
        return (struct range){low, high};
    const long double margin = low == 0 ? 1 : fabsl(low) / 10;
    return (struct range){low - margin, high + margin};
}

/* The slack lets a power of ten that was rounded down count as itself. */
static int decade_of(long double size)
{
    return (int)floorl(log10l(size) + 1e-9L);
}

/* 1, 2 or 5 times a power of ten, whichever is nearest. */
static long double round_step(long double rough)
{
    const long double unit = powl(10, decade_of(rough)), ratio = rough / unit;
    return unit * (ratio < 1.42L ? 1 : ratio < 3.17L ? 2 : ratio < 7.08L ? 5 : 10);
}

/* Rounding up may leave one tick in the range, which gives no scale. */
static long double step_between(long double low, long double high, unsigned wanted)
{
    const long double step = round_step((high - low) / wanted);
    return floorl(high / step) > ceill(low / step) ? step : round_step(step / 2);
}

static void append_power(char *text, size_t size, const char *before, int exponent)
{
    static const char *const raised[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
    char digits[16];
    snprintf(digits, sizeof digits, "%d", exponent);
    rp_append(text, size, "%s10", before);
    for (const char *digit = digits; *digit; digit++)
        rp_append(text, size, "%s", *digit == '-' ? "⁻" : raised[*digit - '0']);
}

static void write_note(struct ticks *ticks, int exponent, long double offset)
{
    if (exponent)
        append_power(ticks->note, sizeof ticks->note, "×", exponent);
    if (offset != 0)
        rp_append(ticks->note, sizeof ticks->note, "%s%s %.17Lg", exponent ? " " : "", offset < 0 ? "−" : "+",
                  fabsl(offset));
}

struct ticks ticks_along(struct range range, unsigned wanted, bool whole)
{
    const long double low = fminl(range.from, range.to), high = fmaxl(range.from, range.to);
    const long double step = fmaxl(step_between(low, high, wanted), whole);

    /* Leading digits that all the labels would share go in the note, and so do long runs of zeros. */
    long double offset = 0;
    if (fabsl(low) > 1e4L * step) {
        const long double unit = powl(10, decade_of(high - low) + 1);
        offset = unit * roundl(low / unit);
    }
    const int decade = decade_of(fmaxl(fabsl(low - offset), fabsl(high - offset)));
    const bool is_plain = decade >= -2 && decade < (whole ? 6 : 5);
    const int exponent = is_plain ? 0 : 3 * (int)floor(decade / 3.0);
    const int decimals = (int)fmax(exponent - decade_of(step), 0);

    struct ticks ticks = {0};
    const long double first = ceill((low - offset) / step - 1e-6L);
    for (; ticks.count < MOST_TICKS; ticks.count++) {
        const long double value = (first + ticks.count) * step;
        if (value > high - offset + 1e-6L * step)
            break;
        struct tick *tick = &ticks.all[ticks.count];
        tick->place = range_place(range, offset + value);
        rp_append(tick->label, sizeof tick->label, "%s%.*Lf", value < 0 ? "−" : "", decimals,
                  fabsl(value) / powl(10, exponent));
    }
    write_note(&ticks, exponent, offset);
    return ticks;
}

/* Round values, at their logarithms' places. */
static struct ticks ticks_within_decade(struct range range, unsigned wanted)
{
    const struct range values = {powl(10, range.from), powl(10, range.to)};
    struct ticks ticks = ticks_along(values, wanted, false);
    for (struct tick *tick = ticks.all; tick < ticks.all + ticks.count; tick++)
        tick->place = range_place(range, log10l(values.from + tick->place * (values.to - values.from)));
    return ticks;
}

/* 1, 2 and 5 times each power of ten. */
static struct ticks ticks_of_few_decades(struct range range)
{
    static const int multiples[] = {1, 2, 5};
    const int middle = (int)roundl((range.from + range.to) / 2);
    const int exponent = middle >= -1 && middle <= 3 ? 0 : middle;
    struct ticks ticks = {0};
    for (int decade = (int)floorl(range.from); decade <= range.to + 1e-9L; decade++) {
        for (size_t each = 0; each < RP_COUNT(multiples); each++) {
            struct tick *tick = &ticks.all[ticks.count];
            tick->place = range_place(range, decade + log10l(multiples[each]));
            snprintf(tick->label, sizeof tick->label, "%g", multiples[each] * pow(10, decade - exponent));
            ticks.count += tick->place > -1e-9 && tick->place < 1 + 1e-9;
        }
    }
    write_note(&ticks, exponent, 0);
    return ticks;
}

struct ticks ticks_of_logarithms(struct range range, unsigned wanted)
{
    const long double decades = range.to - range.from;
    if (decades < 0.8L)
        return ticks_within_decade(range, wanted);
    if (decades < 2.2L)
        return ticks_of_few_decades(range);
    struct ticks ticks = ticks_along(range, wanted, true);
    for (struct tick *tick = ticks.all; tick < ticks.all + ticks.count; tick++) {
        *tick->label = '\0';
        append_power(tick->label, sizeof tick->label, "", (int)roundl(range.from + tick->place * decades));
    }
    return ticks;
}

struct ticks ticks_of_angles(void)
{
    return (struct ticks){5, {{0, "−π"}, {0.25, "−π/2"}, {0.5, "0"}, {0.75, "π/2"}, {1, "π"}}};
}
