/* Recursive descent, with Python's precedence:
 *
 *     sum     = product {("+" | "-") product}
 *     product = signed {("*" | "/") signed}
 *     signed  = ("+" | "-") signed | atom [("^" | "**") signed]
 *     atom    = NUMBER | NAME | NAME "(" sum ["," sum] ")" | "(" sum ")"
 */
#include "kernels/chain/map.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/util.h"

#define MOST_NESTING 64

static const struct name {
    const char *text;
    enum rp_opcode opcode;
    double number;
} names[] = {
    {"x", RP_MAP_X, 0},          {"col", RP_MAP_COL, 0},     {"row", RP_MAP_ROW, 0},
    {"pi", RP_MAP_NUMBER, M_PI}, {"sin", RP_MAP_SIN, 0},     {"cos", RP_MAP_COS, 0},
    {"tan", RP_MAP_TAN, 0},      {"exp", RP_MAP_EXP, 0},     {"log", RP_MAP_LOG, 0},
    {"log10", RP_MAP_LOG10, 0},  {"sqrt", RP_MAP_SQRT, 0},   {"abs", RP_MAP_ABS, 0},
    {"floor", RP_MAP_FLOOR, 0},  {"min", RP_MAP_MIN, 0},     {"max", RP_MAP_MAX, 0},
    {"atan2", RP_MAP_ATAN2, 0},  {"hypot", RP_MAP_HYPOT, 0},
};

struct map_parser {
    const char *at;
    struct rp_map *map;
    unsigned stacked, nesting;
    struct rp_error *error;
};

static unsigned arguments_of(enum rp_opcode opcode)
{
    return (opcode >= RP_MAP_FIRST_UNARY) + (opcode >= RP_MAP_FIRST_BINARY);
}

static unsigned work_of(enum rp_opcode opcode)
{
    switch (opcode) {
    case RP_MAP_DIVIDE:
    case RP_MAP_SQRT:
    case RP_MAP_HYPOT:
        return 5;
    case RP_MAP_SIN:
    case RP_MAP_COS:
    case RP_MAP_TAN:
    case RP_MAP_EXP:
    case RP_MAP_LOG:
    case RP_MAP_LOG10:
        return 12;
    case RP_MAP_POWER:
    case RP_MAP_ATAN2:
        return 60;
    default:
        return 1;
    }
}

static bool emit(struct map_parser *parser, enum rp_opcode opcode, double number)
{
    struct rp_map *map = parser->map;
    if (map->count == RP_MAP_MOST_INSTRUCTIONS)
        return rp_fail(parser->error, RP_LIMIT, "has more than %d values and operations",
                       RP_MAP_MOST_INSTRUCTIONS);
    parser->stacked = parser->stacked + 1 - arguments_of(opcode);
    if (parser->stacked > RP_MAP_MOST_DEPTH)
        return rp_fail(parser->error, RP_LIMIT, "keeps more than %d values waiting at once",
                       RP_MAP_MOST_DEPTH);
    map->instructions[map->count++] = (struct rp_instruction){opcode, number};
    map->depth = (unsigned)rp_max(map->depth, parser->stacked);
    map->reads_row |= opcode == RP_MAP_ROW;
    map->reads_column |= opcode == RP_MAP_COL;
    return true;
}

/* The usual powers are many times quicker without pow. NumPy takes the same root, which is NaN at -inf. */
static bool emit_power(struct map_parser *parser)
{
    struct rp_instruction *exponent = &parser->map->instructions[parser->map->count - 1];
    if (exponent->opcode != RP_MAP_NUMBER || (exponent->number != 2 && exponent->number != 0.5))
        return emit(parser, RP_MAP_POWER, 0);
    *exponent = (struct rp_instruction){exponent->number == 2 ? RP_MAP_SQUARE : RP_MAP_SQRT, 0};
    parser->stacked--;
    return true;
}

static bool take(struct map_parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " ");
    const bool found = !strncmp(parser->at, token, strlen(token));
    parser->at += found ? strlen(token) : 0;
    return found;
}

static bool lacks(const struct map_parser *parser, const char *what)
{
    if (!*parser->at)
        return rp_fail(parser->error, RP_INVALID, "needs %s at its end", what);
    return rp_fail(parser->error, RP_INVALID, "needs %s before \"%.20s\"", what, parser->at);
}

static bool parse_sum(struct map_parser *parser);

static bool parse_call(struct map_parser *parser, const struct name *function)
{
    const unsigned wanted = arguments_of(function->opcode);
    unsigned count = 0;
    if (!take(parser, "("))
        return rp_fail(parser->error, RP_INVALID, "needs \"(\" after %s", function->text);
    do {
        if (!parse_sum(parser))
            return false;
    } while (++count <= wanted && take(parser, ","));
    if (count != wanted)
        return rp_fail(parser->error, RP_INVALID, "must give %s %s", function->text,
                       wanted == 1 ? "one argument" : "two arguments");
    return take(parser, ")") || lacks(parser, "\")\"");
}

static bool parse_name(struct map_parser *parser)
{
    const char *begin = parser->at;
    while (isalnum((unsigned char)*parser->at) || *parser->at == '_')
        parser->at++;
    char word[64];
    snprintf(word, sizeof word, "%.*s", (int)(parser->at - begin), begin);

    struct rp_guess guess = {.word = word};
    for (const struct name *name = names; name < names + RP_COUNT(names); name++) {
        if (!strcasecmp(word, name->text))
            return (!arguments_of(name->opcode) || parse_call(parser, name)) &&
                   emit(parser, name->opcode, name->number);
        rp_guess_offer(&guess, name->text);
    }
    if (guess.best)
        return rp_fail(parser->error, RP_INVALID, "does not know \"%s\"; did you mean \"%s\"?", word,
                       guess.best);
    return rp_fail(parser->error, RP_INVALID, "does not know \"%s\"; \"rowpipe ops map\" lists its names",
                   word);
}

static bool parse_atom(struct map_parser *parser)
{
    if (take(parser, "("))
        return parse_sum(parser) && (take(parser, ")") || lacks(parser, "\")\""));
    const char *at = parser->at;
    if (isalpha((unsigned char)*at))
        return parse_name(parser);
    if (!isdigit((unsigned char)at[*at == '.']))
        return lacks(parser, "a value");
    char *end;
    const double number = strtod(at, &end);
    parser->at = end;
    return emit(parser, RP_MAP_NUMBER, number);
}

static bool parse_signed(struct map_parser *parser)
{
    if (++parser->nesting > MOST_NESTING)
        return rp_fail(parser->error, RP_LIMIT, "is nested more than %d deep", MOST_NESTING);
    bool parsed;
    if (take(parser, "-"))
        parsed = parse_signed(parser) && emit(parser, RP_MAP_NEGATE, 0);
    else if (take(parser, "+"))
        parsed = parse_signed(parser);
    else if ((parsed = parse_atom(parser)) && (take(parser, "^") || take(parser, "**")))
        parsed = parse_signed(parser) && emit_power(parser);
    parser->nesting--;
    return parsed;
}

static bool parse_product(struct map_parser *parser)
{
    bool parsed = parse_signed(parser);
    for (bool times; parsed && ((times = take(parser, "*")) || take(parser, "/"));)
        parsed = parse_signed(parser) && emit(parser, times ? RP_MAP_MULTIPLY : RP_MAP_DIVIDE, 0);
    return parsed;
}

static bool parse_sum(struct map_parser *parser)
{
    bool parsed = parse_product(parser);
    for (bool plus; parsed && ((plus = take(parser, "+")) || take(parser, "-"));)
        parsed = parse_product(parser) && emit(parser, plus ? RP_MAP_ADD : RP_MAP_SUBTRACT, 0);
    return parsed;
}

bool rp_map_parse(const char *expression, struct rp_map *map, struct rp_error *error)
{
    struct map_parser parser = {.at = expression, .map = map, .error = error};
    *map = (struct rp_map){0};
    if (!parse_sum(&parser))
        return false;
    for (unsigned i = 0; i < map->count; i++)
        map->work += work_of(map->instructions[i].opcode);
    return !*parser.at || lacks(&parser, "an operator");
}
