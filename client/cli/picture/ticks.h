/* Round numbers along a range, with short labels. */
#pragma once

#include <stdbool.h>

/* Long doubles, so that the distance between any two doubles neither overflows nor loses its digits. The ends
 * differ, and may be in either order. */
struct range {
    long double from, to;
};

/* From `low` to `high`, or about them if they are equal. */
struct range range_between(double low, double high);

/* 0 at one end, and 1 at the other. */
static inline double range_place(struct range range, long double value)
{
    return (double)((value - range.from) / (range.to - range.from));
}

enum { MOST_TICKS = 16 };

struct ticks {
    unsigned count;
    struct tick {
        double place;
        char label[24];
    } all[MOST_TICKS];
    char note[80]; /* what turns a label into its value, such as "×10⁻⁹ + 5"; often empty */
};

/* Gives about `wanted` ticks, from 3 to 8. With `whole`, they fall on integers. */
struct ticks ticks_along(struct range range, unsigned wanted, bool whole);

/* The same for a rising range of logarithms to base 10. The labels are the values themselves. */
struct ticks ticks_of_logarithms(struct range range, unsigned wanted);

/* For the range from -pi to pi. */
struct ticks ticks_of_angles(void);
