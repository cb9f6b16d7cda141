/* Resolves a step's "@name" or number, and notes in the plan how each array is read. */
#pragma once

#include "kernels/chain/draft.h"

/* As Python writes them: 5, -0.5j, 1+2j. */
bool rp_use_number(const char *word, struct rp_use *use, struct rp_error *error);

/* An array with one row of so many columns for each input row, one value for each, or one row for all. */
bool rp_use_array(struct rp_draft *draft, const char *word, uint64_t columns, struct rp_use *use,
                  struct rp_error *error);

/* An array with one value for each row or plane, or one for all. */
bool rp_use_value(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error);

/* A number, or an array as for rp_use_array, with the columns of the step's input. */
bool rp_use_row(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error);

/* A real array of any length, with one row for each input row or one for all. */
bool rp_use_positions(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error);

/* The same, but it may be complex. */
bool rp_use_taps(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error);

/* A vector of any length, and a matrix with one row for each of the step's columns. */
bool rp_use_table(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error);
bool rp_use_matrix(struct rp_draft *draft, const char *word, struct rp_use *use, struct rp_error *error);

/* For an array of coordinates, which the plan's single precision would round. */
void rp_keep_precision(struct rp_plan *plan, struct rp_use *use);

/* The operands that a formula names, each with its @. */
struct rp_formula_operands {
    unsigned count;
    char words[RP_MAX_OPERANDS][sizeof "@" + RP_MAX_NAME];
};

/* Finds the word among them, or adds it. */
bool rp_list_formula_operand(const struct rp_draft *draft, struct rp_formula_operands *operands,
                             const char *word, unsigned *index, struct rp_error *error);

bool rp_has_offer(const struct rp_plan_request *request, const char *name);

/* The array that "@name" stands for. */
const struct rp_offer *rp_find_offer(const struct rp_plan_request *request, const char *word,
                                     struct rp_error *error);

/* For an array that a first look reads, and no step. */
const struct rp_plan_operand *rp_use_in_look(struct rp_plan *plan, const struct rp_offer *offer,
                                             struct rp_error *error);

/* Fails if the job brought an operand that no step has read. */
bool rp_check_all_used(const struct rp_plan_request *request, const struct rp_plan *plan,
                       struct rp_error *error);
