/* Recursive descent, with Python's precedence:
 *
 *     formula = sum {("<" | "<=" | ">" | ">=" | "==" | "!=") sum}
 *     sum     = product {("+" | "-") product}
 *     product = signed {("*" | "/") signed}
 *     signed  = ("+" | "-") signed | atom [("^" | "**") signed]
 *     atom    = NUMBER | NAME | "@" NAME | NAME "(" formula {"," formula} ")" | "(" formula ")"
 */
#include "kernels/chain/formula.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/array.h"
#include "common/text.h"
#include "common/util.h"

#define MOST_NESTING 64

struct spelling {
    const char *text;
    enum rp_opcode opcode;
    double number;
};

static const struct spelling built_in[] = {
    {"pi", RP_FORMULA_NUMBER, M_PI}, {"nan", RP_FORMULA_NUMBER, NAN}, {"sin", RP_FORMULA_SIN},
    {"cos", RP_FORMULA_COS},         {"tan", RP_FORMULA_TAN},         {"atan", RP_FORMULA_ATAN},
    {"tanh", RP_FORMULA_TANH},       {"erf", RP_FORMULA_ERF},         {"exp", RP_FORMULA_EXP},
    {"log", RP_FORMULA_LOG},         {"log10", RP_FORMULA_LOG10},     {"sqrt", RP_FORMULA_SQRT},
    {"abs", RP_FORMULA_ABS},         {"floor", RP_FORMULA_FLOOR},     {"min", RP_FORMULA_MIN},
    {"max", RP_FORMULA_MAX},         {"atan2", RP_FORMULA_ATAN2},     {"hypot", RP_FORMULA_HYPOT},
    {"where", RP_FORMULA_WHERE},
};

/* The longer come first, since "<" would match the start of "<=". */
static const struct spelling comparisons[] = {
    {"<=", RP_FORMULA_AT_MOST}, {">=", RP_FORMULA_AT_LEAST}, {"==", RP_FORMULA_EQUAL},
    {"!=", RP_FORMULA_UNEQUAL}, {"<", RP_FORMULA_LESS},      {">", RP_FORMULA_GREATER},
};

struct formula_parser {
    const char *at;
    rp_resolver *resolve;
    void *context;
    struct rp_formula *formula;
    unsigned stacked, nesting;
    struct rp_error *error;
};

unsigned rp_opcode_work(enum rp_opcode opcode)
{
    switch (opcode) {
    case RP_FORMULA_DIVIDE:
    case RP_FORMULA_SQRT:
    case RP_FORMULA_HYPOT:
        return 5;
    case RP_FORMULA_SIN:
    case RP_FORMULA_COS:
    case RP_FORMULA_TAN:
    case RP_FORMULA_ATAN:
    case RP_FORMULA_TANH:
    case RP_FORMULA_ERF:
    case RP_FORMULA_EXP:
    case RP_FORMULA_LOG:
    case RP_FORMULA_LOG10:
        return 12;
    case RP_FORMULA_POWER:
    case RP_FORMULA_ATAN2:
        return 60;
    default:
        return 1;
    }
}

static bool emit_instruction(struct formula_parser *parser, struct rp_instruction instruction)
{
    struct rp_formula *formula = parser->formula;
    if (formula->count == RP_FORMULA_MOST_INSTRUCTIONS)
        return rp_fail(parser->error, RP_LIMIT, "has more than %d values and operations",
                       RP_FORMULA_MOST_INSTRUCTIONS);
    parser->stacked = parser->stacked + 1 - rp_opcode_arguments(instruction.opcode);
    if (parser->stacked > RP_FORMULA_MOST_DEPTH)
        return rp_fail(parser->error, RP_LIMIT, "keeps more than %d values waiting at once",
                       RP_FORMULA_MOST_DEPTH);
    formula->instructions[formula->count++] = instruction;
    formula->depth = (unsigned)rp_max(formula->depth, parser->stacked);
    return true;
}

static bool emit(struct formula_parser *parser, enum rp_opcode opcode)
{
    return emit_instruction(parser, (struct rp_instruction){opcode});
}

/* The usual powers are many times quicker without pow. NumPy takes the same root, which is NaN at -inf. */
static bool emit_power(struct formula_parser *parser)
{
    struct rp_instruction *exponent = &parser->formula->instructions[parser->formula->count - 1];
    if (exponent->opcode != RP_FORMULA_NUMBER || (exponent->number != 2 && exponent->number != 0.5))
        return emit(parser, RP_FORMULA_POWER);
    *exponent = (struct rp_instruction){exponent->number == 2 ? RP_FORMULA_SQUARE : RP_FORMULA_SQRT};
    parser->stacked--;
    return true;
}

static bool take(struct formula_parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " ");
    const bool found = !strncmp(parser->at, token, strlen(token));
    parser->at += found ? strlen(token) : 0;
    return found;
}

static bool lacks(const struct formula_parser *parser, const char *what)
{
    if (!*parser->at)
        return rp_fail(parser->error, RP_INVALID, "needs %s at its end", what);
    return rp_fail(parser->error, RP_INVALID, "needs %s before \"%.20s\"", what, parser->at);
}

static bool parse_formula(struct formula_parser *parser);

static bool parse_arguments(struct formula_parser *parser, const struct spelling *function)
{
    static const char *const amounts[] = {"one argument", "two arguments", "three arguments"};
    const unsigned wanted = rp_opcode_arguments(function->opcode);
    unsigned count = 0;
    if (!wanted)
        return true;
    if (!take(parser, "("))
        return rp_fail(parser->error, RP_INVALID, "needs \"(\" after %s", function->text);
    do {
        if (!parse_formula(parser))
            return false;
    } while (++count <= wanted && take(parser, ","));
    if (count != wanted)
        return rp_fail(parser->error, RP_INVALID, "must give %s %s", function->text, amounts[wanted - 1]);
    return take(parser, ")") || lacks(parser, "\")\"");
}

static bool is_in_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '_';
}

/* To a fit, a misspelt function is a parameter like any other, until the bracket. */
static bool check_not_called(const struct formula_parser *parser, const char *word)
{
    if (*parser->at != '(' || *word == '@' || strlen(word) < 2)
        return true;
    struct rp_guess guess = {.word = word};
    rp_formula_offer_names(&guess);
    if (guess.best)
        return rp_fail(parser->error, RP_INVALID, "has no function \"%s\"; did you mean \"%s\"?", word,
                       guess.best);
    return rp_fail(parser->error, RP_INVALID, "has no function \"%s\"; \"rowpipe ops map\" lists them", word);
}

static bool parse_name(struct formula_parser *parser)
{
    const char *begin = parser->at++;
    while (is_in_name(*parser->at))
        parser->at++;
    char word[sizeof "@" + RP_MAX_NAME + 1]; /* so one that is cut short is still too long to match */
    snprintf(word, sizeof word, "%.*s", (int)(parser->at - begin), begin);

    for (const struct spelling *name = built_in; name < built_in + RP_COUNT(built_in); name++)
        if (!strcasecmp(word, name->text))
            return parse_arguments(parser, name) &&
                   emit_instruction(parser, (struct rp_instruction){name->opcode, .number = name->number});
    struct rp_instruction push;
    return parser->resolve(parser->context, word, &push, parser->error) && check_not_called(parser, word) &&
           emit_instruction(parser, push);
}

static bool parse_atom(struct formula_parser *parser)
{
    if (take(parser, "("))
        return parse_formula(parser) && (take(parser, ")") || lacks(parser, "\")\""));
    const char *at = parser->at;
    if (!isdigit((unsigned char)at[*at == '.']))
        return is_in_name(at[*at == '@']) ? parse_name(parser) : lacks(parser, "a value");
    char *end;
    const double number = strtod(at, &end);
    parser->at = end;
    return emit_instruction(parser, (struct rp_instruction){RP_FORMULA_NUMBER, .number = number});
}

static bool parse_signed(struct formula_parser *parser)
{
    if (++parser->nesting > MOST_NESTING)
        return rp_fail(parser->error, RP_LIMIT, "is nested more than %d deep", MOST_NESTING);
    bool parsed;
    if (take(parser, "-"))
        parsed = parse_signed(parser) && emit(parser, RP_FORMULA_NEGATE);
    else if (take(parser, "+"))
        parsed = parse_signed(parser);
    else if ((parsed = parse_atom(parser)) && (take(parser, "^") || take(parser, "**")))
        parsed = parse_signed(parser) && emit_power(parser);
    parser->nesting--;
    return parsed;
}

static bool parse_product(struct formula_parser *parser)
{
    bool parsed = parse_signed(parser);
    for (bool times; parsed && ((times = take(parser, "*")) || take(parser, "/"));)
        parsed = parse_signed(parser) && emit(parser, times ? RP_FORMULA_MULTIPLY : RP_FORMULA_DIVIDE);
    return parsed;
}

static bool parse_sum(struct formula_parser *parser)
{
    bool parsed = parse_product(parser);
    for (bool plus; parsed && ((plus = take(parser, "+")) || take(parser, "-"));)
        parsed = parse_product(parser) && emit(parser, plus ? RP_FORMULA_ADD : RP_FORMULA_SUBTRACT);
    return parsed;
}

static const struct spelling *take_comparison(struct formula_parser *parser)
{
    for (const struct spelling *each = comparisons; each < comparisons + RP_COUNT(comparisons); each++)
        if (take(parser, each->text))
            return each;
    return NULL;
}

/* As in Python, a < b < c says that both hold. It becomes (a < b) * (b < c), so b is read twice. */
static bool parse_formula(struct formula_parser *parser)
{
    for (bool is_first = true;; is_first = false) {
        if (!parse_sum(parser))
            return false;
        const struct spelling *comparison = take_comparison(parser);
        if (!comparison)
            break;
        const char *right = parser->at;
        if (!parse_sum(parser) || !emit(parser, comparison->opcode) ||
            !(is_first || emit(parser, RP_FORMULA_MULTIPLY)))
            return false;
        if (!take_comparison(parser))
            break;
        parser->at = right;
    }
    return *parser->at != '=' ||
           rp_fail(parser->error, RP_INVALID, "has a lone \"=\"; compare with ==, <= or >=");
}

bool rp_formula_parse(const char *text, rp_resolver *resolve, void *context, struct rp_formula *formula,
                      struct rp_error *error)
{
    struct formula_parser parser = {text, resolve, context, formula, .error = error};
    *formula = (struct rp_formula){0};
    if (!parse_formula(&parser))
        return false;
    for (unsigned i = 0; i < formula->count; i++)
        formula->work += rp_opcode_work(formula->instructions[i].opcode);
    return !*parser.at || lacks(&parser, "an operator");
}

bool rp_formula_has(const struct rp_formula *formula, enum rp_opcode opcode)
{
    for (unsigned i = 0; i < formula->count; i++)
        if (formula->instructions[i].opcode == opcode)
            return true;
    return false;
}

void rp_formula_offer_names(struct rp_guess *guess)
{
    for (size_t i = 0; i < RP_COUNT(built_in); i++)
        rp_guess_offer(guess, built_in[i].text);
}
