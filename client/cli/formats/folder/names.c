/* Names are in natural order, in which runs of digits compare as whole numbers. That is wrong for z_-1 and
 * for 0.25um, but right for frame-1 and for scan_1.10. So a dash is a sign, and a point a decimal point, only
 * where the numbers at the same place in the other names show it. */
#include "client/cli/formats/folder/names.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/folder/numbers.h"
#include "common/util.h"

enum { MOST_NUMBERS = NAME_MAX / 2 + 1 }; /* in one name */

static int compare_names(const void *left, const void *right)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    const int order = compare_naturally(a, b);
    return order ? order : strcmp(a, b);
}

/* ---- How the numbers at one place are read ---- */

struct number_style {
    bool has_signs, has_decimals;
    bool is_doubtful; /* another reading gives another order */
};

static bool is_negative(const struct number *number, const struct number_style *style)
{
    return style->has_signs && *number->start == '-';
}

static double value_of(const struct number *number, const struct number_style *style)
{
    return is_negative(number, style) ? -magnitude_of(number) : magnitude_of(number);
}

static int compare_numbers(const void *left, const void *right, void *context)
{
    const struct number *a = left, *b = right;
    const struct number_style *style = context;
    if (is_negative(a, style) != is_negative(b, style))
        return is_negative(a, style) ? -1 : 1;
    if (style->has_decimals) {
        const double first = value_of(a, style), second = value_of(b, style);
        return (first > second) - (first < second);
    }
    return is_negative(a, style) ? compare_digits(b, a) : compare_digits(a, b);
}

/* True of three values or more, each of which may repeat. */
static bool are_evenly_spaced(struct number *numbers, size_t count, bool has_signs)
{
    struct number_style style = {has_signs, .has_decimals = true};
    qsort_r(numbers, count, sizeof *numbers, compare_numbers, &style);
    double first_step = 0;
    size_t steps = 0;
    for (size_t each = 1; each < count; each++) {
        const double step = value_of(&numbers[each], &style) - value_of(&numbers[each - 1], &style);
        if (step == 0)
            continue;
        if (steps++ == 0)
            first_step = step;
        if (fabs(step - first_step) > 1e-6 * first_step)
            return false;
    }
    return steps >= 2;
}

static void read_signs(struct number *numbers, size_t count, struct number_style *style)
{
    size_t dashes = 0;
    bool has_plus_or_zero = false, vary = false, are_measured = false;
    for (const struct number *number = numbers; number < numbers + count; number++) {
        dashes += *number->start == '-';
        has_plus_or_zero |= *number->start == '+' || (*number->start != '-' && magnitude_of(number) == 0);
        are_measured |= number->has_fraction || is_unit(number->end);
        vary |= compare_digits(number, numbers) != 0;
    }
    const bool follow_letter = numbers->follows_letter;
    if (dashes == count) {
        style->is_doubtful = vary && (!follow_letter || are_measured);
    } else if (dashes > 0) {
        style->has_signs = !follow_letter || has_plus_or_zero || are_evenly_spaced(numbers, count, true);
        style->is_doubtful = !style->has_signs;
    }
}

static void read_points(struct number *numbers, size_t count, struct number_style *style)
{
    qsort_r(numbers, count, sizeof *numbers, compare_numbers, &(struct number_style){0});
    bool orders_differ = false, ends_in_zero = numbers->ends_in_zero, counts_past_nine = false;
    for (size_t each = 1; each < count; each++) {
        const struct number *before = &numbers[each - 1], *number = &numbers[each];
        orders_differ |= magnitude_of(number) < magnitude_of(before);
        ends_in_zero |= number->ends_in_zero;
        counts_past_nine |= number->ends_in_zero && before->has_fraction && before->end[-1] == '9';
    }
    if (!orders_differ)
        return;
    /* Decimals of unequal length have no zeros at their ends, as a count from 1.9 to 1.10 has. */
    style->has_decimals =
        !ends_in_zero && (is_unit(numbers->end) || are_evenly_spaced(numbers, count, style->has_signs));
    style->is_doubtful |= !style->has_decimals && !counts_past_nine;
}

/* In z_0_25 and z_.25, the digits after the mark may be decimals. They are read as a whole number, which is
 * in doubt if that changes the order. `numbers` is in natural order. */
static bool may_be_decimals(const struct number *numbers, size_t count)
{
    bool orders_differ = false;
    for (size_t each = 0; each < count; each++) {
        const struct number *number = &numbers[each];
        if (!number->may_follow_point || (number->end - number->digits > 1 && number->end[-1] == '0'))
            return false;
        orders_differ |= each > 0 && strcmp(digits_of(number - 1).text, digits_of(number).text) > 0;
    }
    return orders_differ;
}

struct date {
    unsigned long first, second, year; /* either of the first two may be the month */
};

static bool read_year_last(const struct number *number, struct date *date)
{
    char *at;
    date->first = strtoul(number->digits, &at, 10);
    const char mark[] = {*at, '\0'};
    if (!digits_after(at, "-._"))
        return false;
    date->second = strtoul(at + 1, &at, 10);
    const size_t year_digits = digits_after(at, mark);
    date->year = year_digits ? strtoul(at + 1, NULL, 10) : 0;
    return (year_digits == 2 || (year_digits == 4 && date->year >= 1900)) && date->first > 0 &&
           date->second > 0 && rp_min(date->first, date->second) <= 12 &&
           rp_max(date->first, date->second) <= 31;
}

/* With the year last, natural order is sure to be right only while the first part alone varies. In 24-01-31
 * and 24-02-01, the part that stays the same is taken for the year. */
static bool are_dates_doubtful(const struct number *numbers, size_t count)
{
    struct date start = {0}, date = {0};
    bool first_varies = false, rest_varies = false;
    for (size_t each = 0; each < count; each++) {
        if (!read_year_last(&numbers[each], &date))
            return false;
        if (each == 0)
            start = date;
        first_varies |= date.first != start.first;
        rest_varies |= date.second != start.second || date.year != start.year;
    }
    return rest_varies && (first_varies || start.year >= 1900);
}

/* `numbers` is room for one from each name. */
static struct number_style read_place(char *const *names, size_t count, size_t place, struct number *numbers)
{
    for (size_t each = 0; each < count; each++)
        numbers[each] = number_at(names[each], place);
    struct number_style style = {0};
    if (!numbers->is_date) {
        read_signs(numbers, count, &style);
        read_points(numbers, count, &style);
        style.is_doubtful |= may_be_decimals(numbers, count);
    }
    style.is_doubtful |= are_dates_doubtful(numbers, count);
    return style;
}

/* ---- A series: names of one pattern ---- */

static int compare_in_series(const void *left, const void *right, void *context)
{
    const char *first = *(char *const *)left, *second = *(char *const *)right;
    struct number a = next_number(first, first), b = next_number(second, second);
    for (struct number_style *style = context; is_number(&a); style++) {
        const int order = compare_numbers(&a, &b, style);
        if (order)
            return order;
        a = next_number(first, a.end);
        b = next_number(second, b.end);
    }
    return compare_names(left, right);
}

/* The first place at which their numbers differ, or the count of their numbers. */
static size_t first_difference(const char *first, const char *second)
{
    size_t place = 0;
    struct number a = next_number(first, first), b = next_number(second, second);
    for (; is_number(&a) && compare_numbers(&a, &b, &(struct number_style){.has_signs = true}) == 0;
         place++) {
        a = next_number(first, a.end);
        b = next_number(second, b.end);
    }
    return place;
}

/* Returns whether the order is in doubt. */
static bool sort_series(char **names, size_t count, struct number *numbers)
{
    struct number_style styles[MOST_NUMBERS + 1] = {0};
    for (size_t place = 0, places = count_numbers(names[0]); place < places; place++) {
        styles[place] = read_place(names, count, place, numbers);
        /* If the 5 of -1_5um is a decimal, it takes the sign too. */
        styles[place].is_doubtful |=
            place > 0 && styles[place - 1].has_signs && numbers->may_follow_point && is_unit(numbers->end);
    }
    qsort_r(names, count, sizeof *names, compare_in_series, styles);
    /* A number that decides nothing, such as a temperature after a frame's number, raises no doubt. */
    for (size_t each = 1; each < count; each++)
        if (styles[first_difference(names[each - 1], names[each])].is_doubtful)
            return true;
    return false;
}

/* Whether the number at `place` in the first two names is the finer part of a time, which starts again by
 * nature: as in 12h00m30s, or in 120000_500 unless it counts by one. */
static bool continues_time(char *const *names, size_t place)
{
    const struct number before = number_at(names[0], place - 1), number = number_at(names[0], place);
    const struct number next = number_at(names[1], place);
    if (number.digits != before.end + 1)
        return false;
    if (*before.end == 'h' || (*before.end == 'm' && *number.end == 's'))
        return true;
    return before.end - before.digits >= 6 && number.end - number.digits >= 3 &&
           magnitude_of(&next) - magnitude_of(&number) > 1;
}

/* The name at which a number that has been counting starts again, as in Ch1_1, Ch1_2, Ch2_1; or else 0. */
static size_t find_restart(char *const *names, size_t count)
{
    const size_t inner = count > 2 ? first_difference(names[0], names[1]) : 0;
    for (size_t each = 2; each < count; each++) {
        if (first_difference(names[0], names[each]) >= inner)
            continue;
        const struct number first = number_at(names[0], inner), next = number_at(names[each], inner);
        return is_number(&first) && compare_digits(&first, &next) == 0 && !continues_time(names, inner) ? each
                                                                                                        : 0;
    }
    return 0;
}

bool frame_names_sort(char **names, size_t count, const char *folder, struct rp_notes *notes,
                      struct rp_error *error)
{
    struct number *numbers = calloc(count, sizeof *numbers);
    if (!numbers)
        return rp_out_of_memory(error);
    qsort(names, count, sizeof *names, compare_names);
    size_t last_series = 0;
    bool is_doubtful = false;
    for (size_t first = 0, end = 1; first < count; first = end++) {
        while (end < count && have_same_pattern(names[first], names[end]))
            end++;
        is_doubtful |= sort_series(names + first, end - first, numbers);
        last_series = first;
    }
    free(numbers);

    if (is_doubtful)
        rp_note(notes,
                "%s: the numbers in its names can be ordered in more than one way; frames run from %.60s to "
                "%.60s, with each run of digits as a whole number",
                folder, names[0], names[count - 1]);
    const size_t restart = last_series ? 0 : find_restart(names, count);
    if (last_series)
        rp_note(notes,
                "%s: its names follow more than one pattern, as %.60s and %.60s do; all %zu files are frames "
                "of one stack, unless FOLDER#PATTERN chooses some",
                folder, names[last_series - 1], names[last_series], count);
    else if (restart)
        rp_note(
            notes,
            "%s: its names vary in two places, but all %zu frames lie along one axis: %.60s follows %.60s; "
            "FOLDER#PATTERN chooses some",
            folder, count, names[restart], names[restart - 1]);
    return true;
}
