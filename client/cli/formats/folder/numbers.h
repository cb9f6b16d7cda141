/* Finds and compares the numbers in files' names. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#define DIGITS "0123456789"

struct number {
    const char *start, *digits, *end; /* a possible sign lies before the digits */
    bool follows_letter, may_follow_point, is_date, has_fraction, ends_in_zero;
};

/* Letter case does not count. versionsort would put z02 before z1. */
int compare_naturally(const char *a, const char *b);

/* The count of digits after one of the `marks`; 0 if there is no such mark. */
size_t digits_after(const char *text, const char *marks);

/* Whether the text begins with a physical unit, such as um or kHz. */
bool is_unit(const char *text);

/* The first number from `text` on. Past the last it is empty, and lies where .tif begins or the name ends. */
struct number next_number(const char *name, const char *text);

bool is_number(const struct number *number);

/* `place` counts a name's numbers from 0. */
struct number number_at(const char *name, size_t place);

size_t count_numbers(const char *name);

/* They differ only in their numbers. */
bool have_same_pattern(const char *first, const char *second);

struct digits {
    char text[NAME_MAX + 1];
};

struct digits digits_of(const struct number *number);

/* Without its sign, and with its point as a decimal point. */
double magnitude_of(const struct number *number);

/* Naturally, and without their signs. */
int compare_digits(const struct number *a, const struct number *b);
