/* A chain's text, cut into steps, with its presets written out. */
#pragma once

#include "kernels/chain/planner/operation.h"

struct rp_written {
    const char *text;   /* in single spaces */
    size_t number;      /* as the chain's author counts, from 1 */
    const char *preset; /* that it came from, or NULL */
};

struct rp_split {
    size_t count;
    struct rp_written steps[];
};

/* One block, for free(). The presets may be NULL. */
struct rp_split *rp_split(const char *chain, const struct rp_presets *presets, size_t max_steps,
                          struct rp_error *error);

/* Finds the step's operation and binds its arguments. The caller frees the call. */
struct rp_call *rp_written_parse(const struct rp_written *step, const struct rp_presets *presets,
                                 struct rp_error *error);

struct rp_step_label {
    char text[192];
};

/* "step 3 (band 5:9)". The text lasts to the end of the full expression. */
struct rp_step_label rp_written_label(const struct rp_written *step);

/* Puts that label before the message. */
void rp_written_blame(const struct rp_written *step, struct rp_error *error);
