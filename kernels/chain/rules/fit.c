/* The rule of `fit` and `fit2`: their model, its parameters, and their settings. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "common/text.h"
#include "common/util.h"
#include "kernels/chain/fits/derivatives.h"
#include "kernels/chain/fits/models.h"
#include "kernels/chain/planner/operand.h"
#include "kernels/chain/planner/operation.h"
#include "kernels/chain/rules.h"

#define ERROR_SUFFIX "_error"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* What a plan keeps of the columns. */
struct column_names {
    const char *each[2 * RP_FIT_MOST_PARAMETERS + 2];
    char text[2 * RP_FIT_MOST_PARAMETERS][RP_MAX_NAME + 1];
};

struct fit_draft {
    struct rp_draft *draft;
    struct rp_fit *fit;
    bool takes_planes;
    struct column_names *names;
    struct rp_formula_operands operands;
    char spellings[RP_FIT_MOST_PARAMETERS][RP_MAX_NAME + 1]; /* of each parameter, where it was first used */
    bool is_set[RP_FIT_MOST_PARAMETERS];
};

/* The option of that name, or NULL. */
static struct rp_argument *find_option(const struct rp_draft *draft, const char *key)
{
    for (size_t i = 0; i < draft->argument_count; i++)
        if (draft->arguments[i].key && !strcmp(key, draft->arguments[i].key))
            return &draft->arguments[i];
    return NULL;
}

static int find_parameter(const struct fit_draft *state, const char *name)
{
    int i = 0;
    while (i < state->fit->count && strcasecmp(name, state->names->text[i]) != 0)
        i++;
    return i;
}

static void to_lower_case(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}

static bool add_parameter(struct fit_draft *state, const char *word, struct rp_error *error)
{
    struct rp_fit *fit = state->fit;
    const int longest = RP_MAX_NAME - (int)strlen(ERROR_SUFFIX);
    if (fit->count == RP_FIT_MOST_PARAMETERS)
        return rp_fail(error, RP_LIMIT, "has more than %d parameters", RP_FIT_MOST_PARAMETERS);
    char *name = state->names->text[fit->count];
    if (snprintf(name, sizeof *state->names->text, "%s", word) > longest)
        return rp_fail(error, RP_LIMIT, "has a parameter whose name is longer than %d letters", longest);
    stpcpy(state->spellings[fit->count], name);
    to_lower_case(name);
    if (find_option(state->draft, name))
        return rp_fail(error, RP_INVALID, "cannot call a parameter \"%s\", which is an option's name", name);
    fit->low[fit->count] = -INFINITY;
    fit->high[fit->count] = INFINITY;
    fit->starts[fit->count++].number = 1;
    return rp_check_name(name, "a parameter", error);
}

static bool resolve(void *context, const char *word, struct rp_instruction *push, struct rp_error *error)
{
    struct fit_draft *state = context;
    if (*word == '@') {
        *push = (struct rp_instruction){RP_FORMULA_OPERAND};
        const bool listed =
            rp_list_formula_operand(state->draft, &state->operands, word, &push->index, error);
        push->index += RP_FIT_FIRST_OPERAND;
        return listed;
    }
    const bool is_y = !strcasecmp(word, "y");
    if (is_y && !state->takes_planes)
        return rp_fail(error, RP_INVALID,
                       "has no y, which is the coordinate down a plane; \"fit2\" fits planes");
    if (is_y || !strcasecmp(word, "x")) {
        *push = (struct rp_instruction){RP_FORMULA_OPERAND, is_y ? RP_FIT_Y : RP_FIT_X};
        return true;
    }
    const int index = find_parameter(state, word);
    *push = (struct rp_instruction){RP_FORMULA_NAMED, (unsigned)index};
    if (index == state->fit->count)
        return add_parameter(state, word, error);
    return !strcmp(word, state->spellings[index]) || rp_fail(error, RP_INVALID,
                                                             "has both \"%s\" and \"%s\", but names are read "
                                                             "in lower case; rename one, or spell both alike",
                                                             state->spellings[index], word);
}

/* NAME=VALUE, but not the comparison NAME==VALUE. */
static bool is_setting(const char *word)
{
    const size_t name = strspn(word, NAME_LETTERS);
    return name && word[name] == '=' && word[name + 1] != '=';
}

/* An "=" that is no part of a comparison. */
static bool has_lone_equals(const char *text)
{
    for (const char *at = text; (at = strchr(at, '=')); at++)
        if (at[1] != '=' && (at == text || !strchr("<>=!", at[-1])))
            return true;
    return false;
}

/* Cuts the step's text in two. The settings are NULL if there are none. */
static bool split_model(char *text, char **settings, struct rp_error *error)
{
    if (is_setting(text))
        return rp_fail(error, RP_INVALID,
                       "needs a model or a formula first, as in \"gauss\" or \"a*exp(-x/tau) a=100 tau=5\"");
    char *space = strchr(text, ' ');
    while (space && !is_setting(space + 1))
        space = strchr(space + 1, ' ');
    *settings = space ? space + 1 : NULL;
    if (space)
        *space = '\0';
    return !has_lone_equals(text) ||
           rp_fail(error, RP_INVALID,
                   "has a lone \"=\"; write a formula with no left side, and NAME=START with no spaces");
}

static bool read_model(struct fit_draft *state, const char *text, struct rp_formula *formula,
                       struct rp_error *error)
{
    const struct rp_built_in_model *built_in = rp_find_built_in_model(text);
    state->fit->model = built_in ? built_in->model : RP_FIT_FORMULA;
    return rp_formula_parse(built_in ? built_in->formula : text, resolve, state, formula, error) &&
           (state->fit->count ||
            rp_fail(error, RP_INVALID, "has no parameter to fit; name at least one, as in a*x + b"));
}

static bool name_columns(struct fit_draft *state, struct rp_error *error)
{
    struct column_names *names = state->names;
    const size_t count = (size_t)state->fit->count;
    for (size_t i = 0; i < count; i++) {
        stpcpy(stpcpy(names->text[count + i], names->text[i]), ERROR_SUFFIX);
        names->each[i] = names->text[i];
        names->each[count + i] = names->text[count + i];
    }
    names->each[2 * count] = "rms";
    names->each[2 * count + 1] = "converged";
    for (size_t i = count; i < 2 * count + 2; i++)
        if (find_parameter(state, names->each[i]) < (int)count)
            return rp_fail(error, RP_INVALID,
                           "cannot call a parameter \"%s\", which is another column's name", names->each[i]);
    state->fit->names = names->each;
    return true;
}

/* Devices read the array as one row, as it lies. */
static bool use_input(struct fit_draft *state, unsigned index, const char *word, struct rp_error *error)
{
    struct rp_fit_input *input = &state->fit->inputs[index];
    struct rp_use *use = &input->use;
    const bool is_start = index >= RP_FIT_FIRST_OPERAND + state->operands.count;
    if (!(is_start ? rp_use_value(state->draft, word, use, error)
                   : rp_use_array(state->draft, word, state->fit->width, use, error)))
        return false;
    if (use->is_complex)
        return rp_fail(error, RP_INVALID, "needs real operands, but %s is complex", word);
    if (index != RP_FIT_WEIGHTS)
        rp_keep_precision(state->draft->plan, use);
    input->across_pitch = use->length > 1;
    if (state->takes_planes) {
        input->across_pitch = use->across_pitch;
        input->down_pitch = use->down_pitch;
        use->length *= use->height;
        use->height = use->across_pitch = 1;
        use->down_pitch = 0;
    }
    return true;
}

static bool refuse_name(void *context, const char *word, struct rp_instruction *push, struct rp_error *error)
{
    return rp_fail(error, RP_INVALID, "is no number");
}

/* A finite number, which may be written as a formula such as 1/3 or -pi. */
static bool parse_constant(const char *text, double *value)
{
    struct rp_formula formula;
    struct rp_error ignored;
    if (!rp_formula_parse(text, refuse_name, NULL, &formula, &ignored))
        return false;
    double stack[RP_FORMULA_MOST_DEPTH + 2] = {0}, *top = stack;
    for (unsigned i = 0; i < formula.count; i++, top++) {
        const struct rp_instruction *each = &formula.instructions[i];
        top -= rp_opcode_arguments(each->opcode);
        *top = each->opcode == RP_FORMULA_NUMBER ? each->number
                                                 : rp_opcode_apply(each->opcode, top[0], top[1], top[2]);
    }
    *value = stack[0];
    return isfinite(*value);
}

static bool read_start(struct fit_draft *state, int i, const char *text, struct rp_error *error)
{
    struct rp_fit *fit = state->fit;
    struct rp_fit_start *start = &fit->starts[i];
    if (*text == '@') {
        *start = (struct rp_fit_start){RP_START_OPERAND, fit->input_count++};
        return use_input(state, start->input, text, error);
    }
    start->source = RP_START_NUMBER;
    if (!parse_constant(text, &start->number))
        return rp_fail(error, RP_INVALID,
                       "needs %s to be START, LOW:HIGH or START,LOW:HIGH, with finite numbers, not \"%.60s\"",
                       fit->names[i], text);
    return (start->number >= fit->low[i] && start->number <= fit->high[i]) ||
           rp_fail(error, RP_INVALID, "starts %s at %.15g, outside its bounds %.15g:%.15g", fit->names[i],
                   start->number, fit->low[i], fit->high[i]);
}

/* `bound` holds the infinity that stands for none. */
static bool parse_bound(const char *text, double *bound)
{
    char *end;
    return !*text || (strtod(text, &end) == *bound && !*end) || parse_constant(text, bound);
}

static bool read_setting(struct fit_draft *state, int i, char *text, struct rp_error *error)
{
    struct rp_fit *fit = state->fit;
    if (state->is_set[i])
        return rp_fail(error, RP_INVALID, "sets %s twice; give a start and bounds as %s=START,LOW:HIGH",
                       fit->names[i], fit->names[i]);
    state->is_set[i] = true;
    if (!strchr(text, ':'))
        return read_start(state, i, text, error);
    const char *start = strchr(text, ',') ? strsep(&text, ",") : "", *low = strsep(&text, ":");
    if (!text || !parse_bound(low, &fit->low[i]) || !parse_bound(text, &fit->high[i]))
        return rp_fail(error, RP_INVALID, "needs the bounds of %s as LOW:HIGH, each a number or left out",
                       fit->names[i]);
    if (fit->low[i] > fit->high[i])
        return rp_fail(error, RP_INVALID, "bounds %s by %.15g:%.15g, but the lower bound must come first",
                       fit->names[i], fit->low[i], fit->high[i]);
    return !*start || read_start(state, i, start, error);
}

static bool refuse_setting(const struct fit_draft *state, const char *name, struct rp_error *error)
{
    const struct rp_fit *fit = state->fit;
    struct rp_guess guess = {.word = name};
    for (int i = 0; i < fit->count; i++)
        rp_guess_offer(&guess, fit->names[i]);
    for (size_t i = 1; i < state->draft->argument_count; i++)
        rp_guess_offer(&guess, state->draft->arguments[i].key);
    rp_error_set(error, RP_INVALID, "has no parameter or option \"%.60s\"; ", name);
    if (guess.best && strlen(name) > 2)
        rp_append(error->message, sizeof error->message, "did you mean \"%s\"? Its", guess.best);
    else
        rp_append(error->message, sizeof error->message, "its");
    for (int i = 0; i < fit->count; i++)
        rp_append(error->message, sizeof error->message, "%s %s", i ? "," : " parameters are", fit->names[i]);
    return false;
}

static bool read_settings(struct fit_draft *state, char *words, struct rp_error *error)
{
    for (char *word; (word = strsep(&words, " "));) {
        if (!is_setting(word))
            return rp_fail(error, RP_INVALID,
                           "has no use for \"%.60s\"; after the formula come settings, as NAME=VALUE", word);
        char *name = strsep(&word, "=");
        to_lower_case(name);
        struct rp_argument *option = find_option(state->draft, name);
        const int parameter = find_parameter(state, name);
        if (option && option->text)
            return rp_fail(error, RP_INVALID, "gives the option \"%s\" twice", name);
        if (option)
            option->text = word;
        else if (parameter == state->fit->count)
            return refuse_setting(state, name, error);
        else if (!read_setting(state, parameter, word, error))
            return false;
    }
    return rp_parse_arguments(state->draft->step->operation, state->draft->arguments, error);
}

static bool read_coordinates(struct fit_draft *state, unsigned input, double *start, double *spacing,
                             struct rp_error *error)
{
    const char *key = input == RP_FIT_X ? "x" : "y", *text = rp_option(state->draft, key)->text;
    unsigned choice = 0;
    if (text && *text == '@')
        return use_input(state, input, text, error);
    if (text && !rp_parse_choice(text, "coord|index", &choice))
        return rp_fail(error, RP_INVALID, "needs %s to be coord, index or @NAME, not \"%.60s\"", key, text);
    if (choice == 1) {
        *start = 0;
        *spacing = 1;
    }
    return true;
}

static bool read_options(struct fit_draft *state, struct rp_error *error)
{
    const struct rp_draft *draft = state->draft;
    struct rp_fit *fit = state->fit;
    const char *weights = rp_option(draft, "weights")->text;
    const uint64_t limit = rp_option(draft, "limit")->count;
    if (limit > RP_FIT_MOST_ITERATIONS)
        return rp_fail(error, RP_LIMIT, "has a limit above %d iterations", RP_FIT_MOST_ITERATIONS);
    fit->limit = limit ? (int)limit : fit->model == RP_FIT_FORMULA ? 2000 : 200;
    fit->is_poisson = rp_option(draft, "noise")->choice == 1;
    /* With few counts, the normal equations may understate the distance to the optimum several times. */
    fit->tolerance = draft->plan->is_double ? 1e-5 : fit->is_poisson ? 2e-3 : 1e-2;
    /* Far from x = 0, the normal equations cannot tell a tone's phase there from its frequency. */
    fit->has_origin =
        fit->model == RP_FIT_DECAY || (fit->model == RP_FIT_SINE && !state->is_set[RP_FIT_PHASE]);
    fit->gives_curve = rp_option(draft, "curve")->choice == 1;
    return read_coordinates(state, RP_FIT_X, &fit->x_start, &fit->x_step, error) &&
           (!state->takes_planes || read_coordinates(state, RP_FIT_Y, &fit->y_start, &fit->y_step, error)) &&
           (!weights || use_input(state, RP_FIT_WEIGHTS, weights, error));
}

static bool check_samples(struct rp_fit *fit, uint64_t samples, struct rp_error *error)
{
    for (int i = 0; i < fit->count; i++)
        fit->free_count += fit->low[i] < fit->high[i];
    if (samples > RP_FIT_MOST_SAMPLES)
        return rp_fail(error, RP_LIMIT, "cannot fit more than %d samples at once", RP_FIT_MOST_SAMPLES);
    return samples >= (uint64_t)fit->free_count ||
           rp_fail(error, RP_INVALID, "has more parameters than samples: %d to fit, from %" PRIu64,
                   fit->free_count, samples);
}

bool rp_rule_fit(struct rp_draft *draft, struct rp_error *error)
{
    struct rp_step *step = draft->step;
    const struct rp_form *in = &step->in;
    struct rp_fit *fit = step->fit = rp_plan_alloc(draft->plan, sizeof *fit, error);
    struct fit_draft state = {draft, fit, in->height, rp_plan_alloc(draft->plan, sizeof *state.names, error)};
    if (!fit || !state.names)
        return false;
    *fit = (struct rp_fit){.width = in->length,
                           .x_start = in->start,
                           .x_step = in->step,
                           .y_start = in->down_start,
                           .y_step = in->down_step};

    struct rp_formula formula;
    char *model = draft->arguments[0].text, *settings;
    if (!split_model(model, &settings, error) || !read_model(&state, model, &formula, error) ||
        !name_columns(&state, error))
        return false;
    fit->input_count = RP_FIT_FIRST_OPERAND;
    for (unsigned i = 0; i < state.operands.count; i++)
        if (!use_input(&state, fit->input_count++, state.operands.words[i], error))
            return false;
    if (!read_settings(&state, settings, error) || !read_options(&state, error) ||
        !check_samples(fit, rp_form_samples(in), error) ||
        !rp_differentiate(&formula, fit, draft->plan, error))
        return false;
    if (!fit->gives_curve)
        step->out = (struct rp_form){
            .length = (uint64_t)rp_fit_columns(fit), .step = 1, .named = true, .names = fit->names};
    return true;
}
