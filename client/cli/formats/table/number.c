#include "client/cli/formats/table/number.h"

#include <ctype.h>
#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/util.h"

#define UNICODE_MINUS "\u2212"

enum { LONGEST_NUMBER = 1100 }; /* enough for every digit of any double */

/* strtod knows neither decimal commas nor Fortran's D for E, and would read hex, so it is given a copy.
 * A comma needs a digit after it, since "1," is a number and a separator. */
static const char *scan_copy(const char *start, char decimal, double *value)
{
    char copy[LONGEST_NUMBER + 1], *end;
    size_t size = 0;
    for (const char *at = start; size < LONGEST_NUMBER; at++) {
        if (isdigit((unsigned char)*at) || (size > 0 && (*at == '-' || *at == '+') && copy[size - 1] == 'e'))
            copy[size++] = *at;
        else if (*at == decimal && (decimal == '.' || isdigit((unsigned char)at[1])))
            copy[size++] = '.';
        else if (*at == 'e' || *at == 'E' || *at == 'd' || *at == 'D')
            copy[size++] = 'e';
        else
            break;
    }
    copy[size] = '\0';
    *value = strtod(copy, &end);
    return end > copy && end < copy + LONGEST_NUMBER ? start + (end - copy) : NULL;
}

/* Most numbers need no copy. */
static const char *scan_finite(const char *start, char decimal, double *value)
{
    if (decimal == '.' && *start >= '0' && *start <= '9' && start[1] != 'x' && start[1] != 'X') {
        char *end;
        *value = strtod(start, &end);
        if (*end != 'd' && *end != 'D' && end - start < LONGEST_NUMBER)
            return end;
    }
    return scan_copy(start, decimal, value);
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

char *number_print(char *out, double value)
{
    if (!isfinite(value))
        return stpcpy(out, isnan(value) ? "NaN" : value < 0 ? "-Inf" : "Inf");
    int digits = DBL_DIG, size;
    do
        size = snprintf(out, NUMBER_TEXT_SIZE, "%.*g", digits, value);
    while (digits++ < DBL_DECIMAL_DIG && strtod(out, NULL) != value);
    char *end = out + size;
    if (size > 4 && !strncmp(end - 4, "e-0", 3)) { /* 1e-7, where printf writes 1e-07 */
        end--;
        end[-1] = *end;
    }
    return end;
}
