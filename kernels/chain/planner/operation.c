#include "kernels/chain/planner/operation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/rules.h"

#define PARAMETERS(...) ((const struct rp_parameter[]){__VA_ARGS__, {0}})
#define OPERAND_HELP                                                                                       \
    "The operand is a number, or @NAME: an array with one row for each input row, one value for each, or " \
    "one row for all."

const struct rp_operation rp_operations[] = {
#define OPERATION(word, kind, ...) {.name = #word, .kernel = RP_KERNEL_##kind, __VA_ARGS__},
#define PLANE_OPERATION(word, kind, ...) OPERATION(word, kind, .scope = RP_WHOLE_PLANES, __VA_ARGS__)
#define BORROWER OPERATION
#include "kernels/chain/operations.def"
};

const size_t rp_operation_count = RP_COUNT(rp_operations);

const struct rp_operation *rp_operation_find(const char *name, const struct rp_presets *presets,
                                             struct rp_error *error)
{
    for (size_t i = 0; i < rp_operation_count; i++)
        if (!strcasecmp(name, rp_operations[i].name))
            return &rp_operations[i];

    struct rp_guess guess = {.word = name};
    for (size_t i = 0; i < rp_operation_count; i++)
        rp_guess_offer(&guess, rp_operations[i].name);
    for (size_t i = 0; presets && i < presets->count; i++)
        rp_guess_offer(&guess, presets->each[i].name);
    if (guess.best)
        rp_error_set(error, RP_INVALID, "no operation \"%s\"; did you mean \"%s\"?", name, guess.best);
    else
        rp_error_set(error, RP_INVALID, "no operation \"%.60s\"; \"rowpipe ops\" lists them", name);
    return NULL;
}

const char *rp_takes_text(const struct rp_operation *operation)
{
    if (operation->scope >= RP_BOTH_WAYS || operation->takes_sinograms || operation->takes_frames)
        return operation->takes == RP_TAKES_REAL ? "real planes" : "real or complex planes";
    switch (operation->takes) {
    case RP_TAKES_REAL:
        return operation->by_element ? "real rows or named columns" : "real rows";
    case RP_TAKES_COMPLEX:
        return "complex rows";
    case RP_TAKES_NAMED:
        return "named columns";
    default:
        return operation->by_element ? "any rows or named columns" : "real or complex rows";
    }
}

static bool is_required(const struct rp_parameter *parameter)
{
    return parameter->presence == RP_AS_USUAL ? !parameter->key : parameter->presence == RP_REQUIRED;
}

static size_t parameter_count(const struct rp_operation *operation)
{
    size_t count = 0;
    while (operation->parameters && operation->parameters[count].kind)
        count++;
    return count;
}

struct rp_usage rp_operation_usage(const struct rp_operation *operation)
{
    struct rp_usage usage = {""};
    rp_append(usage.text, sizeof usage.text, "%s", operation->name);
    for (size_t i = 0; i < parameter_count(operation); i++) {
        const struct rp_parameter *parameter = &operation->parameters[i];
        rp_append(usage.text, sizeof usage.text, is_required(parameter) ? " %s%s%s" : " [%s%s%s]",
                  parameter->key ? parameter->key : "", parameter->key ? "=" : "", parameter->value);
    }
    return usage;
}

static bool parse_argument(const struct rp_parameter *parameter, struct rp_argument *argument,
                           struct rp_error *error)
{
    const char *text = argument->text, *name = parameter->key ? parameter->key : "its argument";
    if (parameter->kind == RP_REAL && !rp_parse_real(text ? text : parameter->value, &argument->real))
        return rp_fail(error, RP_INVALID, "needs %s to be a finite number, not \"%.60s\"", name, text);
    if (!text)
        return true;
    if (parameter->kind == RP_POSITIVE && (!rp_parse_count(text, &argument->count) || argument->count < 1))
        return rp_fail(error, RP_INVALID, "needs %s to be a whole number of at least 1, not \"%.60s\"", name,
                       text);
    if (parameter->kind == RP_CHOICE && !rp_parse_choice(text, parameter->value, &argument->choice))
        return rp_fail(error, RP_INVALID, "needs %s to be one of %s, not \"%.60s\"", name, parameter->value,
                       text);
    return true;
}

bool rp_parse_arguments(const struct rp_operation *operation, struct rp_argument *arguments,
                        struct rp_error *error)
{
    for (size_t i = 0; i < parameter_count(operation); i++)
        if (!parse_argument(&operation->parameters[i], &arguments[i], error))
            return false;
    return true;
}

static bool bind_option(const struct rp_operation *operation, const char *key, char *value,
                        struct rp_argument *arguments, struct rp_error *error)
{
    for (size_t i = 0; i < parameter_count(operation); i++) {
        const char *known = operation->parameters[i].key;
        if (!known || strcasecmp(key, known) != 0)
            continue;
        if (arguments[i].text)
            return rp_fail(error, RP_INVALID, "gives the option \"%s\" twice", known);
        arguments[i].text = value;
        return true;
    }
    return rp_fail(error, RP_INVALID, "has no option \"%.60s\"; write it as: %s", key,
                   rp_operation_usage(operation).text);
}

static bool bind_positional(const struct rp_operation *operation, char *word, struct rp_argument *arguments,
                            struct rp_error *error)
{
    for (size_t i = 0; i < parameter_count(operation); i++) {
        if (!operation->parameters[i].key && !arguments[i].text) {
            arguments[i].text = word;
            return true;
        }
    }
    struct rp_error ignored;
    if (rp_operation_find(word, NULL, &ignored))
        return rp_fail(error, RP_INVALID, "has no use for \"%s\"; put \"|\" between steps", word);
    return rp_fail(error, RP_INVALID, "has no use for \"%.60s\"; write it as: %s", word,
                   rp_operation_usage(operation).text);
}

/* Leaves one side of an argument that is a pair. */
static bool take_side(struct rp_argument *argument, bool down, struct rp_error *error)
{
    char *comma = argument->text ? strchr(argument->text, ',') : NULL;
    if (!comma)
        return true;
    if (comma == argument->text || !comma[1] || strchr(comma + 1, ','))
        return rp_fail(error, RP_INVALID, "needs a pair as DOWN,ACROSS, with no spaces, not \"%.60s\"",
                       argument->text);
    *comma = '\0';
    argument->text = down ? argument->text : comma + 1;
    return true;
}

static bool bind_words(const struct rp_operation *operation, char *words, bool down,
                       struct rp_argument *arguments, struct rp_error *error)
{
    if (operation->parameters && operation->parameters[0].kind == RP_REST)
        arguments[0].text = strsep(&words, "");
    for (char *word; (word = strsep(&words, " "));) {
        char *value = word;
        strsep(&value, "=");
        if (!(value ? bind_option(operation, word, value, arguments, error)
                    : bind_positional(operation, word, arguments, error)))
            return false;
    }
    for (size_t i = 0; i < parameter_count(operation); i++) {
        const struct rp_parameter *parameter = &operation->parameters[i];
        arguments[i].key = parameter->key;
        if (is_required(parameter) && !arguments[i].text)
            return rp_fail(error, RP_INVALID, "lacks an argument; write it as: %s",
                           rp_operation_usage(operation).text);
        if (operation->takes_pairs && !take_side(&arguments[i], down, error))
            return false;
    }
    return rp_parse_arguments(operation, arguments, error);
}

static struct rp_call *bind_side(const struct rp_operation *operation, const char *words, bool down,
                                 struct rp_error *error)
{
    const size_t count = parameter_count(operation), text_bytes = words ? strlen(words) + 1 : 0;
    struct rp_call *call = calloc(1, sizeof *call + count * sizeof *call->arguments + text_bytes);
    if (!call) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *call = (struct rp_call){operation, .argument_count = count};
    char *copy = words ? memcpy(call->arguments + count, words, text_bytes) : NULL;
    if (bind_words(operation, copy, down, call->arguments, error))
        return call;
    free(call);
    return NULL;
}

struct rp_call *rp_operation_bind(const struct rp_operation *operation, const char *words,
                                  struct rp_error *error)
{
    const bool both_ways =
        operation->scope == RP_BOTH_WAYS || (operation->takes_pairs && words && strchr(words, ','));
    struct rp_call *call = bind_side(operation, words, false, error);
    if (!call || !both_ways || (call->down = bind_side(operation, words, true, error)))
        return call;
    free(call);
    return NULL;
}

void rp_call_free(struct rp_call *call)
{
    free(call->down);
    free(call);
}
