/* What an operation's rule works on: a step that is being planned, and its arguments. */
#pragma once

#include <assert.h>
#include <string.h>

#include "kernels/chain/plan.h"
#include "kernels/chain/request.h"

/* A parameter's value in one step. */
struct rp_argument {
    const char *key; /* NULL for a positional argument */
    char *text;      /* NULL if it was left out; a rule may cut it up */
    union {
        double real;
        uint64_t count; /* 0 if it was left out */
        unsigned choice;
    };
};

struct rp_draft {
    const struct rp_plan_request *request;
    struct rp_plan *plan;
    struct rp_step *step;          /* its output starts as a copy of its input */
    struct rp_argument *arguments; /* one for each of the operation's parameters, in their order */
    size_t argument_count;
    const struct rp_form *plane; /* the plane that the step takes, or whose rows it takes; or NULL */
};

/* Checks the arguments, and fills the step's own fields and its output. An error continues the sentence
 * "step 3 (band 5:9) ...". */
typedef bool rp_rule(struct rp_draft *draft, struct rp_error *error);

/* The operation must have an option of this name. */
static inline const struct rp_argument *rp_option(const struct rp_draft *draft, const char *key)
{
    const struct rp_argument *argument = draft->arguments;
    while (!argument->key || strcmp(argument->key, key) != 0) {
        argument++;
        assert(argument < draft->arguments + draft->argument_count);
    }
    return argument;
}

/* Of an option that is a whole number. */
static inline uint64_t rp_option_count(const struct rp_draft *draft, const char *key, uint64_t if_left_out)
{
    const uint64_t count = rp_option(draft, key)->count;
    return count ? count : if_left_out;
}

/* Of one whose default is not a fixed number. Leaves `value` as it is if the option is left out. */
bool rp_option_number(const struct rp_draft *draft, const char *key, double *value, struct rp_error *error);
