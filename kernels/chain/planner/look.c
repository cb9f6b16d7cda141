#include "kernels/chain/planner/look.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "common/text.h"
#include "kernels/chain/planner/split.h"

#define BETWEEN_STEPS " | "

struct word {
    char text[RP_MAX_NAME + 1];
};

/* Its text lasts to the end of the full expression. */
static struct word first_word(const char *step)
{
    struct word word;
    snprintf(word.text, sizeof word.text, "%.*s", (int)strcspn(step, " "), step);
    return word;
}

/* Presets are written out, so a step has the same number in each chain that a look makes. */
static void append_steps(char *chain, size_t size, const struct rp_split *text, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++)
        rp_append(chain, size, "%s%s", *chain ? BETWEEN_STEPS : "", text->steps[i].text);
}

static bool gives_argument(const char *word, size_t length, const char *key)
{
    if (!key)
        return !memchr(word, '=', length);
    return !strncasecmp(word, key, strlen(key)) && word[strlen(key)] == '=';
}

/* The step as it was written, with the look's result for one argument. */
static void append_settled_step(char *chain, size_t size, const char *step, const char *key, const char *name)
{
    const char *word = step + strcspn(step, " ");
    rp_append(chain, size, "%s%.*s", *chain ? BETWEEN_STEPS : "", (int)(word - step), step);
    if (!key)
        rp_append(chain, size, " @%s", name);
    for (size_t length; *word; word += length) {
        length = strcspn(++word, " ");
        if (!gives_argument(word, length, key))
            rp_append(chain, size, " %.*s", (int)length, word);
    }
    if (key)
        rp_append(chain, size, " %s=@%s", key, name);
}

static size_t room_for_chain(const struct rp_split *text, const struct rp_look_request *request)
{
    size_t size =
        strlen(request->steps) + (request->key ? strlen(request->key) : 0) + RP_MAX_NAME + sizeof " =@";
    for (size_t i = 0; i < text->count; i++)
        size += strlen(text->steps[i].text) + sizeof BETWEEN_STEPS;
    return size;
}

/* The chain names operations alone. Run as a job, it would get any preset that has the name of one. */
static bool check_not_hidden(const char *chain, const struct rp_presets *presets, struct rp_error *error)
{
    for (const char *step = chain, *end; step; step = end ? end + strlen(BETWEEN_STEPS) : NULL) {
        const struct rp_preset *preset = rp_preset_find(presets, first_word(step).text);
        if (preset)
            return rp_fail(error, RP_INVALID,
                           "needs a first look, which cannot run while the preset \"%s\" hides the operation "
                           "of that name; rename the preset",
                           preset->name);
        end = strstr(step, BETWEEN_STEPS);
    }
    return true;
}

bool rp_need_look(const struct rp_draft *draft, const struct rp_look_request *request, struct rp_error *error)
{
    struct rp_plan *plan = draft->plan;
    plan->input_looks += !request->operand;
    if (request->operand ? plan->look : plan->input_look)
        return true;

    const struct rp_split *text = plan->text;
    const size_t number = plan->earlier_steps + plan->step_count - 1, size = room_for_chain(text, request);
    struct rp_look *look = rp_plan_alloc(plan, sizeof *look + 2 * size, error);
    if (!look)
        return false;
    char *chain = (char *)(look + 1), *then = chain + size;
    *look = (struct rp_look){
        draft->step->operation->name, chain,        request->operand,           request->axes,
        .key = request->key,          .then = then, .finding = request->finding};
    snprintf(look->name, sizeof look->name, "%s_of_step_%zu", request->noun, number + 1);

    append_steps(chain, size, text, 0, request->operand ? 0 : number);
    rp_append(chain, size, "%s%s", *chain ? BETWEEN_STEPS : "", request->steps);
    append_steps(then, size, text, 0, number);
    append_settled_step(then, size, text->steps[number].text, request->key, look->name);
    append_steps(then, size, text, number + 1, text->count);
    plan->look = plan->look ? plan->look : look;
    plan->input_look = request->operand ? NULL : look;
    return check_not_hidden(chain, draft->request->presets, error) &&
           check_not_hidden(then, draft->request->presets, error);
}

struct rp_looks rp_plan_looks(const struct rp_plan *plan)
{
    struct rp_looks looks = {0};
    for (; plan; plan = plan->rest) {
        looks.first = looks.first ? looks.first : plan->look;
        looks.first_at_input = looks.first_at_input ? looks.first_at_input : plan->input_look;
        looks.at_input += plan->input_looks;
        looks.set_shape |= plan->looks_set_shape;
    }
    return looks;
}

void rp_look_refusal(const struct rp_look *look, struct rp_axes input_axes, struct rp_error *error)
{
    const struct rp_axes axes = look->operand ? look->axes : input_axes;
    if (look->operand) {
        rp_error_set(
            error, RP_INVALID,
            "%s averages the stack @%s in a job of its own, which cannot be run from here; give it the "
            "result of",
            look->operation, look->operand);
    } else {
        rp_error_set(
            error, RP_INVALID,
            "%s needs a first look at all the input, which cannot be read twice here; give it %s=%s, from",
            look->operation, look->key, look->finding ? "NUMBER" : "@NAME");
    }
    rp_append(error->message, sizeof error->message, ": rowpipe run \"%s\" FILE --axis %u", look->chain,
              axes.down);
    if (axes.count == 2)
        rp_append(error->message, sizeof error->message, ",%u", axes.across);
}

/* Whether the @ stands in the formula of a step that takes one, and not in a setting such as NAME=@START. */
static bool is_in_formula(const char *step, const char *at_sign)
{
    const struct rp_operation *operation =
        rp_operation_find(first_word(step).text, NULL, &(struct rp_error){0});
    const bool is_setting = at_sign[-1] == '=' && !strchr("=<>!", at_sign[-2]);
    return operation && operation->parameters && operation->parameters->kind == RP_REST && !is_setting;
}

/* A name may have a hyphen, but in a formula that subtracts. */
static bool ends_name(char next, const char *step, const char *at_sign)
{
    return !isalnum((unsigned char)next) && next != '_' && (next != '-' || is_in_formula(step, at_sign));
}

bool rp_chain_names_operand(const char *chain, const char *name)
{
    const size_t length = strlen(name);
    const char *step = chain;
    for (const char *at = chain; (at = strpbrk(at, "@|"));) {
        if (*at++ == '|')
            step = at + 1;
        else if (!strncmp(at, name, length) && ends_name(at[length], step, at - 1))
            return true;
    }
    return false;
}
