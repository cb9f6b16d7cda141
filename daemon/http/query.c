#include "daemon/http/query.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

enum query_key { CHAIN, AXIS, PRECISION };

/* Encoders of forms write a space as + and a plus as %2B. Others write %20, and may leave a plus as it is. No
 * step has a plus without a space before it, so the spelling of its spaces tells which kind wrote a chain. */
static bool decode(char *text, struct rp_error *error)
{
    const char plus = strstr(text, "%20") ? '+' : ' ';
    char *to = text;
    for (const char *at = text; *at; at++, to++) {
        if (*at != '%') {
            *to = (char)(*at == '+' ? plus : *at);
        } else if (isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]) &&
                   strncmp(at, "%00", 3) != 0) {
            *to = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            return rp_fail(error, RP_INVALID,
                           "the query has \"%.3s\", which encodes no character; a percent sign is %%25", at);
        }
    }
    *to = '\0';
    return true;
}

static bool take_value(struct rp_query *query, enum query_key key, const char *value, struct rp_error *error)
{
    if (key == CHAIN) {
        query->chain = value;
        return true;
    }
    if (key == AXIS)
        return rp_axis_choice_parse(value, &query->axis) ||
               rp_fail(error, RP_INVALID,
                       "axis must be a whole number, or two with a comma between, not \"%.40s\"", value);
    unsigned is_double;
    if (!rp_parse_choice(value, "f32|f64", &is_double))
        return rp_fail(error, RP_INVALID, "precision must be f32 or f64, not \"%.40s\"", value);
    query->precision = is_double ? RP_DOUBLE : RP_SINGLE;
    return true;
}

bool rp_query_parse(char *text, struct rp_query *query, struct rp_error *error)
{
    bool seen[PRECISION + 1] = {false};
    *query = (struct rp_query){.axis.across = -1};
    for (char *rest, *value = strtok_r(text, "&", &rest); value; value = strtok_r(NULL, "&", &rest)) {
        const char *name = strsep(&value, "=");
        unsigned key;
        if (!rp_parse_choice(name, "chain|axis|precision", &key))
            return rp_fail(error, RP_INVALID, "no parameter \"%.40s\"; there are chain, axis and precision",
                           name);
        if (seen[key] || !value)
            return rp_fail(error, RP_INVALID, "the parameter %s %s", name,
                           value ? "is given twice" : "has no value");
        seen[key] = true;
        if (!decode(value, error) || !take_value(query, key, value, error))
            return false;
    }
    return query->chain ||
           rp_fail(error, RP_INVALID, "the query needs a chain, as in /v1/run?chain=rfft%%7Cabs");
}
