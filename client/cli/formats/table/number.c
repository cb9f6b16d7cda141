#include "client/cli/formats/table/number.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/util.h"

_Static_assert(LDBL_MANT_DIG >= 64, "the bounds on error here need 11 bits more than a double has");

#define UNICODE_MINUS "\u2212"

enum {
    EXACT_POWERS = 23,     /* of ten, in a double */
    LONGEST_NUMBER = 1100, /* enough for every digit of any double */
};

static const double small_powers[EXACT_POWERS] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                  1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                  1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
static const long double large_powers[] = {1e0L,   1e23L,  1e46L,  1e69L,  1e92L,  1e115L, 1e138L, 1e161L,
                                           1e184L, 1e207L, 1e230L, 1e253L, 1e276L, 1e299L, 1e322L, 1e345L};

/* value * 10^exponent, with three roundings of 2^-64. */
static long double scale(long double value, long exponent)
{
    const long size = labs(exponent);
    const long double power = large_powers[size / EXACT_POWERS] * small_powers[size % EXACT_POWERS];
    return exponent < 0 ? value / power : value * power;
}

/* Rounds digits * 10^exponent, where digits past the nineteenth may have been cut off. Fails in the rare case
 * that this lies too near the middle of two doubles to tell. */
static bool round_quickly(uint64_t digits, long exponent, double *value)
{
    if (digits <= UINT64_C(1) << DBL_MANT_DIG && labs(exponent) < EXACT_POWERS) {
        const double power = small_powers[labs(exponent)];
        *value = exponent < 0 ? (double)digits / power : (double)digits * power;
        return true;
    }
    if (labs(exponent) >= EXACT_POWERS * (long)RP_COUNT(large_powers))
        return false;
    const long double estimate = scale(digits, exponent), doubt = estimate * 0x1p-59L;
    *value = (double)(estimate - doubt);
    return *value == (double)(estimate + doubt);
}

static bool round_slowly(const char *start, const char *end, double *value)
{
    char copy[LONGEST_NUMBER + 1], *out = copy;
    if (end - start > LONGEST_NUMBER)
        return false;
    for (const char *at = start; at < end; at++)
        *out++ = (char)(*at == ',' ? '.' : *at == 'd' || *at == 'D' ? 'e' : *at);
    *out = '\0';
    *value = strtod(copy, NULL);
    return true;
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

/* Adds a run of digits to `digits`, and counts those for which there is no room. */
static const char *scan_digits(const char *at, uint64_t *digits, long *cut)
{
    uint64_t sum = *digits;
    for (; is_digit(*at) && sum < UINT64_C(1000000000000000000); at++)
        sum = sum * 10 + (uint64_t)(*at - '0');
    for (; is_digit(*at); at++)
        ++*cut;
    *digits = sum;
    return at;
}

/* Fortran writes D for E. */
static const char *scan_exponent(const char *start, long *exponent)
{
    if (*start != 'e' && *start != 'E' && *start != 'd' && *start != 'D')
        return start;
    const char *at = start + 1 + (start[1] == '-' || start[1] == '+');
    if (!is_digit(*at))
        return start;
    long size = 0;
    for (; is_digit(*at); at++)
        size = size < INT32_MAX ? size * 10 + (*at - '0') : size;
    *exponent += start[1] == '-' ? -size : size;
    return at;
}

static const char *scan_finite(const char *start, char decimal, double *value)
{
    uint64_t digits = 0;
    long exponent = 0;
    const char *at = scan_digits(start, &digits, &exponent);
    /* "1." is a number, but "1," is one and a separator. */
    if (*at == decimal && (is_digit(at[1]) || (at > start && decimal == '.'))) {
        const char *fraction = at + 1;
        at = scan_digits(fraction, &digits, &exponent);
        exponent -= at - fraction;
    }
    if (at == start)
        return NULL;
    at = scan_exponent(at, &exponent);
    return round_quickly(digits, exponent, value) || round_slowly(start, at, value) ? at : NULL;
}

/* From C, Windows' C library, Python, R, databases and Excel. A word comes before any that it begins with. */
static const char *scan_word(const char *at, double *value)
{
    static const struct {
        const char *text;
        double value;
    } words[] = {
        {"nan(ind)", NAN},    {"nan", NAN},    {"infinity", INFINITY}, {"inf", INFINITY},
        {"\u221e", INFINITY}, {"na", NAN},     {"n/a", NAN},           {"<na>", NAN},
        {"null", NAN},        {"none", NAN},   {"1.#inf", INFINITY},   {"1.#ind", NAN},
        {"1.#qnan", NAN},     {"#n/a", NAN},   {"#div/0!", NAN},       {"#num!", NAN},
        {"#value!", NAN},     {"#name?", NAN}, {"#ref!", NAN},         {"#null!", NAN},
    };
    for (size_t each = 0; each < RP_COUNT(words); each++) {
        const char *end = at + strnlen(at, strlen(words[each].text));
        if (!strncasecmp(at, words[each].text, strlen(words[each].text))) {
            *value = words[each].value;
            return *at == '1' ? end + strspn(end, "0") : end; /* 1.#INF00 */
        }
    }
    return NULL;
}

const char *number_scan(const char *text, char decimal, double *value)
{
    bool negative = *text == '-';
    const char *start = text + (negative | (*text == '+'));
    if (*text == UNICODE_MINUS[0] && !strncmp(text, UNICODE_MINUS, strlen(UNICODE_MINUS))) {
        negative = true;
        start += strlen(UNICODE_MINUS);
    }
    const char *end = scan_finite(start, decimal, value);
    if (!end || (*end == '#' && end[-1] == '.'))
        end = scan_word(start, value);
    if (end)
        *value = copysign(*value, 0.5 - negative); /* with no branch, since signs come at random */
    return end;
}

/* Rounds a positive value to 15 digits, or to 16 or 17 where fewer would read back as another double. */
static uint64_t choose_digits(double value, long *exponent)
{
    *exponent = lrint(floor(log10(value))) - 16;
    long double scaled = scale(value, -*exponent);
    if (scaled < 1e16L) /* the logarithm was rounded up to a whole number */
        scaled = scale(value, - --*exponent);
    for (long dropped = 2; dropped > 0; dropped--) {
        const uint64_t digits = (uint64_t)llrintl(scaled / small_powers[dropped]);
        double back;
        if (round_quickly(digits, *exponent + dropped, &back) && back == value) {
            *exponent += dropped;
            return digits;
        }
    }
    return (uint64_t)llrintl(scaled);
}

/* Writes the digits, with a point before the last `decimals` of them. */
static char *print_fixed(char *out, uint64_t digits, long decimals)
{
    char text[NUMBER_TEXT_SIZE], *const end = text + sizeof text, *at = end;
    for (long place = 0; digits > 0 || place <= decimals; place++, digits /= 10) {
        if (place == decimals && place > 0)
            *--at = '.';
        *--at = (char)('0' + digits % 10);
    }
    return mempcpy(out, at, (size_t)(end - at));
}

char *number_print(char *out, double value)
{
    if (isnan(value))
        return mempcpy(out, "NaN", 3);
    if (signbit(value))
        *out++ = '-';
    value = fabs(value);
    if (isinf(value))
        return mempcpy(out, "Inf", 3);
    if (value < 1e15 && value == floor(value))
        return print_fixed(out, (uint64_t)value, 0);

    long exponent, decimals = 0;
    uint64_t digits = choose_digits(value, &exponent);
    for (; digits % 10 == 0; digits /= 10)
        exponent++;
    if (value >= 1e-4 && value < 1e15)
        return print_fixed(out, digits, -exponent);
    for (uint64_t rest = digits; rest >= 10; rest /= 10)
        decimals++;
    exponent += decimals;
    out = mempcpy(print_fixed(out, digits, decimals), exponent < 0 ? "e-" : "e+", 2);
    return print_fixed(out, (uint64_t)labs(exponent), 0);
}
