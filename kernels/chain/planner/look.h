/* A first look: a job that must run before a chain can, such as the mean of all views for `rings`. Its result
 * settles one argument of one step, so the planner also writes the chain with that argument filled in. That
 * chain may need a look in turn. A plan that has a look is for explaining only: it has a stand-in there. */
#pragma once

#include "common/items.h"
#include "kernels/chain/draft.h"

struct rp_look {
    const char *operation; /* that needs it */
    const char *chain;
    /* It runs on the job's input, or else on this operand, along these axes. */
    const char *operand;
    struct rp_axes axes;

    const char *key; /* of the option that it settles, or NULL for the step's first argument */
    char name[RP_MAX_NAME + 1];
    const char *then; /* the job's chain, where @name stands for the result */
    /* NULL if the result is an operand. Otherwise its first value is a number that takes the place
     * of @name. */
    const struct rp_finding *finding;
};

struct rp_finding {
    const char *name;
    const char *text;         /* which the number ends */
    const char *const *notes; /* for each later value of the result: what to say if it is not 0; or "" */
    size_t note_count;
};

/* What a rule asks for. */
struct rp_look_request {
    const char *steps; /* of the look; on the input, they follow the steps before the rule's */
    const char *operand;
    struct rp_axes axes;
    const char *key;
    const char *noun; /* for the result */
    const struct rp_finding *finding;
};

bool rp_need_look(const struct rp_draft *draft, const struct rp_look_request *request,
                  struct rp_error *error);

/* What a part of a plan needs, with its rests. */
struct rp_looks {
    const struct rp_look *first, *first_at_input; /* or NULL */
    unsigned at_input;
    bool set_shape;
};

struct rp_looks rp_plan_looks(const struct rp_plan *plan);

/* For a job that cannot have the look taken for it: the refusal, which says how to take it by hand. */
void rp_look_refusal(const struct rp_look *look, struct rp_axes input_axes, struct rp_error *error);

/* Of a look's chain, or its `then`. */
bool rp_chain_names_operand(const char *chain, const char *name);
