#include "kernels/chain/planner.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/util.h"
#include "kernels/chain/operation.h"

/* Trims the text, and makes each run of white space one space. */
static char *tidy(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (!isspace((unsigned char)*from))
            *to++ = *from;
        else if (to > text && from[1] && !isspace((unsigned char)from[1]))
            *to++ = ' ';
    }
    *to = '\0';
    return text;
}

/* The last step that changed whether rows are complex, or are results: the one to name in an error. */
static const char *source_of(const struct rp_plan *plan, const struct rp_step *step, bool results)
{
    while (step-- > plan->steps)
        if (results ? step->in.named != step->out.named : step->in.is_complex != step->out.is_complex)
            return step->name;
    return "the input";
}

static bool check_takes(const struct rp_plan *plan, const struct rp_step *step, enum rp_takes takes,
                        struct rp_error *error)
{
    const struct rp_form *in = &step->in;
    if (takes == RP_TAKES_ANYTHING)
        return true;
    if (takes == RP_TAKES_NAMED)
        return in->named || rp_fail(error, RP_INVALID, "needs named columns; put a fit before it");
    if (in->named)
        return rp_fail(error, RP_INVALID, "needs rows of samples, but %s gives named columns",
                       source_of(plan, step, true));
    if (takes == RP_TAKES_REAL && in->is_complex)
        return rp_fail(error, RP_INVALID,
                       "needs real rows, but %s gives complex ones; put \"%s\" between them",
                       source_of(plan, step, false), step->kernel == RP_KERNEL_RFFT ? "abs" : "phase");
    if (takes == RP_TAKES_COMPLEX && !in->is_complex)
        return rp_fail(error, RP_INVALID,
                       "needs complex rows, but %s gives real ones; give it the bins of \"rfft\"",
                       source_of(plan, step, false));
    return true;
}

static bool check_coordinates(const struct rp_form *form, struct rp_error *error)
{
    return (form->step > 0 && isfinite(form->start + form->step * (double)(form->length - 1))) ||
           rp_fail(error, RP_INVALID, "gives coordinates beyond the range of a double");
}

/* `words` is a copy of the step's text that may be cut up. */
static bool plan_step(const struct rp_plan *plan, struct rp_step *step, char *words, struct rp_error *error)
{
    const size_t number = (size_t)(step - plan->steps) + 1;
    if (!*words)
        return rp_fail(error, RP_INVALID, "step %zu is empty; a chain looks like \"dc | rfft | abs\"",
                       number);
    const struct rp_operation *operation = rp_operation_find(strsep(&words, " "), error);
    if (!operation) {
        rp_error_prefix(error, "step %zu: ", number);
        return false;
    }

    step->name = operation->name;
    step->kernel = operation->kernel;
    step->out = step->in;
    step->out.centered = false;
    struct rp_argument arguments[RP_MAX_PARAMETERS];
    if (rp_operation_bind(operation, words, arguments, error) &&
        check_takes(plan, step, operation->takes, error) &&
        (!operation->rule || operation->rule(step, arguments, error)) && check_coordinates(&step->out, error))
        return true;
    rp_error_prefix(error, "step %zu (%.80s) ", number, step->text);
    return false;
}

static bool plan_steps(struct rp_plan *plan, char *chain, struct rp_error *error)
{
    char *words = malloc(strlen(chain) + 1);
    bool planned = words || rp_out_of_memory(error);
    plan->result = (struct rp_form){
        .length = plan->load.length, .is_complex = rp_type_is_complex(plan->load.type), .step = 1};
    for (struct rp_step *step = plan->steps; planned && chain; step++) {
        step->text = tidy(strsep(&chain, "|"));
        step->in = plan->result;
        planned = plan_step(plan, step, memcpy(words, step->text, strlen(step->text) + 1), error);
        plan->result = step->out;
    }
    free(words);
    return planned;
}

/* Leading slices cost nothing if the device never loads what they drop. */
static void plan_load(struct rp_plan *plan)
{
    struct rp_load *load = &plan->load;
    load->slice = (struct rp_slice){0, 1, load->length};
    for (struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (step->kernel == RP_KERNEL_SLICE) {
            load->slice = rp_slice_within(load->slice, step->slice);
            step->kernel = RP_KERNEL_NONE;
        } else if (step->kernel != RP_KERNEL_NONE) {
            load->rebase = step->out.centered && !plan->is_double && rp_type_info(load->type)->needs_double;
            return;
        }
    }
}

static uint64_t row_bytes(const struct rp_plan *plan, const struct rp_form *form)
{
    uint64_t bytes;
    return __builtin_mul_overflow(form->length, rp_type_size(rp_form_type(plan, form)), &bytes) ? UINT64_MAX
                                                                                                : bytes;
}

static uint64_t widest_bytes(const struct rp_plan *plan)
{
    uint64_t widest = row_bytes(plan, &plan->result);
    for (const struct rp_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (step->kernel != RP_KERNEL_NONE)
            widest = rp_max(widest, rp_max(row_bytes(plan, &step->in), row_bytes(plan, &step->out)));
    return widest;
}

static bool check_request(const struct rp_plan_request *request, size_t step_count, struct rp_error *error)
{
    if (request->max_steps && step_count > request->max_steps)
        return rp_fail(error, RP_LIMIT, "the chain has %zu steps; limits.steps is %zu", step_count,
                       request->max_steps);
    return request->length ||
           rp_fail(error, RP_INVALID, "a row has no samples: the array's axis has length 0");
}

struct rp_plan *rp_plan_make(const struct rp_plan_request *request, struct rp_error *error)
{
    size_t step_count = 1;
    for (const char *at = request->chain; *at; at++)
        step_count += *at == '|';
    if (!check_request(request, step_count, error))
        return NULL;

    /* One block holds the plan, its steps and their text. */
    const size_t text_size = strlen(request->chain) + 1;
    struct rp_plan *plan = calloc(1, sizeof *plan + step_count * sizeof *plan->steps + text_size);
    if (!plan) {
        (void)rp_out_of_memory(error);
        return NULL;
    }
    *plan = (struct rp_plan){
        .is_double = request->precision == RP_BY_TYPE ? rp_type_info(request->type)->needs_double
                                                      : request->precision == RP_DOUBLE,
        .load = {.type = request->type, .length = request->length},
        .step_count = step_count,
        .steps = (struct rp_step *)(plan + 1),
    };
    if (!plan_steps(plan, memcpy(plan->steps + step_count, request->chain, text_size), error)) {
        rp_plan_free(plan);
        return NULL;
    }
    plan_load(plan);
    plan->result_type = rp_form_type(plan, &plan->result);
    plan->widest_bytes = widest_bytes(plan);
    return plan;
}

void rp_plan_free(struct rp_plan *plan)
{
    free(plan);
}
