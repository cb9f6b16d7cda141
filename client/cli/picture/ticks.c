#include "client/cli/picture/ticks.h"

#include <math.h>
#include <stdio.h>

#include "common/text.h"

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

static void write_note(struct ticks *ticks, int exponent, long double offset)
{
    static const char *const raised[] = {"⁰", "¹", "²", "³", "⁴", "⁵", "⁶", "⁷", "⁸", "⁹"};
    if (exponent) {
        char digits[16];
        snprintf(digits, sizeof digits, "%d", exponent);
        rp_append(ticks->note, sizeof ticks->note, "×10");
        for (const char *digit = digits; *digit; digit++)
            rp_append(ticks->note, sizeof ticks->note, "%s", *digit == '-' ? "⁻" : raised[*digit - '0']);
    }
    if (offset != 0)
        rp_append(ticks->note, sizeof ticks->note, "%s%s %.17Lg", exponent ? " " : "", offset < 0 ? "−" : "+",
                  fabsl(offset));
}

struct ticks ticks_along(struct range range, unsigned wanted, bool whole)
{
    const long double low = fminl(range.from, range.to), high = fmaxl(range.from, range.to);
    const long double step = fmaxl(round_step((high - low) / wanted), whole);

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

struct ticks ticks_of_angles(void)
{
    return (struct ticks){5, {{0, "−π"}, {0.25, "−π/2"}, {0.5, "0"}, {0.75, "π/2"}, {1, "π"}}};
}
