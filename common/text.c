#include "common/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/array.h"
#include "common/util.h"

static const char *const byte_units[] = {"B", "KiB", "MiB", "GiB", "TiB"};

/* Returns what follows the digits, or NULL. strtoull alone would take "-1". */
static const char *leading_count(const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, 10);
    return isdigit((unsigned char)text[0]) && !errno ? end : NULL;
}

bool rp_parse_count(const char *text, uint64_t *value)
{
    const char *rest = leading_count(text, value);
    return rest && !*rest;
}

bool rp_parse_integer(const char *text, int64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno;
}

bool rp_parse_real(const char *text, double *value)
{
    char *end;
    *value = strtod(text, &end);
    return end != text && !*end && isfinite(*value);
}

bool rp_parse_bytes(const char *text, uint64_t *bytes)
{
    const char *unit = leading_count(text, bytes);
    if (!unit || !*unit)
        return unit != NULL;
    unit += strspn(unit, " ");
    for (size_t power = 0; power < RP_COUNT(byte_units); power++)
        if (!strcasecmp(unit, byte_units[power]))
            return !__builtin_mul_overflow(*bytes, UINT64_C(1) << (10 * power), bytes);
    return false;
}

bool rp_parse_choice(const char *word, const char *choices, unsigned *choice)
{
    for (*choice = 0;; ++*choice) {
        const size_t length = strcspn(choices, "|");
        if (strlen(word) == length && !strncasecmp(word, choices, length))
            return true;
        if (!choices[length])
            return false;
        choices += length + 1;
    }
}

bool rp_check_name(const char *name, const char *what, struct rp_error *error)
{
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-");
    return (length >= 1 && length <= RP_MAX_NAME && !name[length]) ||
           rp_fail(error, RP_INVALID, "\"%.80s\" cannot name %s: use 1 to %d letters, digits, _ and -", name,
                   what, RP_MAX_NAME);
}

struct rp_bytes_text rp_bytes_text(uint64_t bytes)
{
    size_t power = 0;
    while (power + 1 < RP_COUNT(byte_units) && bytes >> (10 * (power + 1)))
        power++;
    struct rp_bytes_text out;
    snprintf(out.text, sizeof out.text, "%.4g %s", ldexp((double)bytes, -10 * (int)power), byte_units[power]);
    return out;
}

void rp_append(char *out, size_t size, const char *format, ...)
{
    const size_t used = strlen(out);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out + used, size - used, format, arguments);
    va_end(arguments);
}

void rp_escape(char *out, size_t size, const char *text)
{
    size_t used = 0;
    for (const unsigned char *at = (const unsigned char *)text; *at && used + sizeof "\\xNN" <= size; at++) {
        if (*at >= ' ' && *at <= '~')
            out[used++] = (char)*at;
        else
            used += (size_t)snprintf(out + used, size - used, "\\x%02x", *at);
    }
    out[used] = '\0';
}

enum { LONGEST_GUESS = 40 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edits from a to b, where swapping two neighbours is one edit. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[LONGEST_GUESS + 1][LONGEST_GUESS + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = rp_min(rp_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                                cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                cost[i][j] = rp_min(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void rp_guess_offer(struct rp_guess *guess, const char *candidate)
{
    const size_t word_length = strlen(guess->word), candidate_length = strlen(candidate);
    if (word_length > LONGEST_GUESS || candidate_length > LONGEST_GUESS)
        return;
    const size_t distance = edit_distance(guess->word, word_length, candidate, candidate_length);
    const bool near = distance <= 2 && 2 * distance <= rp_max(word_length, candidate_length);
    if (near && (!guess->best || distance < guess->distance)) {
        guess->best = candidate;
        guess->distance = distance;
    }
}
