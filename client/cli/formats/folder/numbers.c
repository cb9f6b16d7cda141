#include "client/cli/formats/folder/numbers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/util.h"

int compare_naturally(const char *a, const char *b)
{
    while (*a || *b) {
        size_t length = 1;
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            a += strspn(a, "0");
            b += strspn(b, "0");
            length = strspn(a, DIGITS);
            if (length != strspn(b, DIGITS))
                return length < strspn(b, DIGITS) ? -1 : 1;
        }
        const int order = strncasecmp(a, b, length);
        if (order)
            return order;
        a += length;
        b += length;
    }
    return 0;
}

static bool is_one_of(char letter, const char *letters)
{
    return letter && strchr(letters, letter);
}

size_t digits_after(const char *text, const char *marks)
{
    return is_one_of(*text, marks) ? strspn(text + 1, DIGITS) : 0;
}

bool is_unit(const char *text)
{
    static const char *const units[] = {"nm", "um", "µm", "μm",  "mm",  "cm",  "m",   "fs",  "ps", "ns", "us",
                                        "ms", "s",  "Hz", "kHz", "MHz", "GHz", "THz", "mV",  "V",  "kV", "mA",
                                        "mW", "W",  "eV", "keV", "mT",  "T",   "K",   "deg", "rad"};
    text += is_one_of(*text, " _");
    for (size_t each = 0; each < RP_COUNT(units); each++) {
        const size_t length = strlen(units[each]);
        if (!strncmp(text, units[each], length) && !isalnum((unsigned char)text[length]))
            return true;
    }
    return false;
}

/* Three runs of digits, as in 2024-01-09, 9.1.2024, the time 12_30_05 or the version 1.2.10. */
static bool is_date(const char *digits)
{
    const size_t first = strspn(digits, DIGITS), second = digits_after(digits + first, "-.:_");
    const char mark = digits[first];
    if (second == 0 || second > 2 || digits[first + 1 + second] != mark)
        return false;
    const size_t third = strspn(digits + first + second + 2, DIGITS);
    const bool is_padded = (first == 2 || first == 4) && second == 2 && third == 2;
    return is_padded || (third > 0 && (mark == '.' || (mark == '-' && (first == 4 || third == 4))));
}

static void take_fraction_and_exponent(struct number *number)
{
    const char *point = number->end;
    const size_t decimals = digits_after(point, ".,p");
    if (decimals && (*point == '.' || !number->follows_letter || is_unit(point + 1 + decimals))) {
        number->end += 1 + decimals;
        number->has_fraction = true;
        number->ends_in_zero = decimals > 1 && number->end[-1] == '0';
    }
    if (is_one_of(*number->end, "eE") && digits_after(number->end + 1, "+-"))
        number->end += 2 + digits_after(number->end + 1, "+-");
}

struct number next_number(const char *name, const char *text)
{
    const char *digits = text + strcspn(text, DIGITS);
    if (!*digits) {
        const char *dot = strrchr(text, '.');
        const char *end = dot && (!strcasecmp(dot, ".tif") || !strcasecmp(dot, ".tiff")) ? dot : digits;
        return (struct number){end, end, end};
    }
    struct number number = {digits, digits, digits + strspn(digits, DIGITS)};
    /* Straight after another number, a dash is a separator. */
    if (digits > text && is_one_of(digits[-1], "+-") && (digits - 1 > text || text == name))
        number.start--;
    number.follows_letter = number.start > name && isalpha((unsigned char)number.start[-1]);
    if (digits == text + 1 && text > name)
        number.may_follow_point = is_one_of(*text, "_,p");
    else if (digits > name + 1)
        number.may_follow_point = digits[-1] == '.' && is_one_of(digits[-2], "_-+= ");
    number.is_date = is_date(digits);
    if (!number.is_date)
        take_fraction_and_exponent(&number);
    for (size_t more; number.is_date && (more = digits_after(number.end, "-.:_T "));)
        number.end += 1 + more;
    return number;
}

bool is_number(const struct number *number)
{
    return number->end > number->start;
}

struct number number_at(const char *name, size_t place)
{
    struct number number = next_number(name, name);
    while (place-- > 0)
        number = next_number(name, number.end);
    return number;
}

size_t count_numbers(const char *name)
{
    size_t count = 0;
    for (struct number number = next_number(name, name); is_number(&number);
         number = next_number(name, number.end))
        count++;
    return count;
}

bool have_same_pattern(const char *first, const char *second)
{
    for (const char *a = first, *b = second;;) {
        const struct number in_a = next_number(first, a), in_b = next_number(second, b);
        if (in_a.start - a != in_b.start - b || strncasecmp(a, b, (size_t)(in_a.start - a)) != 0)
            return false;
        if (!is_number(&in_a) || !is_number(&in_b))
            return is_number(&in_a) == is_number(&in_b);
        a = in_a.end;
        b = in_b.end;
    }
}

struct digits digits_of(const struct number *number)
{
    struct digits digits;
    *(char *)mempcpy(digits.text, number->digits, (size_t)(number->end - number->digits)) = '\0';
    return digits;
}

double magnitude_of(const struct number *number)
{
    struct digits digits = digits_of(number);
    if (number->has_fraction)
        digits.text[strspn(digits.text, DIGITS)] = '.';
    return strtod(digits.text, NULL);
}

int compare_digits(const struct number *a, const struct number *b)
{
    return compare_naturally(digits_of(a).text, digits_of(b).text);
}
