/* The one table of operations. Parsing, checking and `rowpipe ops` all read it. */
#pragma once

#include "kernels/chain/planner.h"

#define RP_MAX_PARAMETERS 3

enum rp_parameter_kind {
    RP_TEXT = 1, /* the rule parses it */
    RP_REAL,
    RP_POSITIVE, /* a whole number, at least 1 */
    RP_CHOICE,
    RP_REST, /* all the step's words, as text */
};

struct rp_parameter {
    enum rp_parameter_kind kind;
    const char *key; /* NULL for a positional argument */
    /* What the usage shows. For RP_REAL that is the default; for RP_CHOICE the words, the default first. */
    const char *value;
    /* A positional argument is required and an option is not, unless this says otherwise. */
    enum { RP_AS_USUAL, RP_OPTIONAL, RP_REQUIRED } presence;
};

/* A parameter's value in one step. */
struct rp_argument {
    char *text; /* NULL if it was left out; a rule may cut it up */
    union {
        double real;
        uint64_t count; /* 0 if it was left out */
        unsigned choice;
    };
};

enum rp_takes { RP_TAKES_EITHER, RP_TAKES_REAL, RP_TAKES_COMPLEX, RP_TAKES_NAMED };

/* A step in the making. */
struct rp_draft {
    const struct rp_plan_request *request;
    struct rp_plan *plan;
    struct rp_step *step;                            /* its output starts as a copy of its input */
    struct rp_argument arguments[RP_MAX_PARAMETERS]; /* in the table's order */
};

/* Checks the arguments, and fills the step's own fields and its output. An error continues the sentence
 * "step 3 (band 5:9) ...". */
typedef bool rp_rule(struct rp_draft *draft, struct rp_error *error);

struct rp_operation {
    const char *name;
    struct rp_parameter parameters[RP_MAX_PARAMETERS];
    enum rp_takes takes;
    bool by_element; /* it treats each column alone, so it may follow named columns or a reduction */
    enum rp_kernel kernel;
    rp_rule *rule; /* NULL where there is nothing to check or change */
    const char *summary, *help;
};

extern const struct rp_operation rp_operations[];
extern const size_t rp_operation_count;

/* The presets, which may be NULL, only help to guess at a name that is not there. */
const struct rp_operation *rp_operation_find(const char *name, const struct rp_presets *presets,
                                             struct rp_error *error);

/* "real rows" */
const char *rp_takes_text(const struct rp_operation *operation);

struct rp_usage {
    char text[160];
};

/* "rfft [n=N]". The text lasts to the end of the full expression. */
struct rp_usage rp_operation_usage(const struct rp_operation *operation);

/* Matches the words after a step's name, which it cuts up, with the operation's parameters. */
bool rp_operation_bind(const struct rp_operation *operation, char *words,
                       struct rp_argument arguments[RP_MAX_PARAMETERS], struct rp_error *error);
