/* A formula, as a short program for a stack machine that every device interprets. It has no jumps, so its
 * cost is bounded by its length. The parser knows numbers, constants, operators and functions. What any other
 * name means is up to its caller. */
#pragma once

#include <stdint.h>

#include "common/error.h"
#include "kernels/chain/opcode.h"

#define RP_FORMULA_MOST_INSTRUCTIONS 256
#define RP_FORMULA_MOST_DEPTH 16 /* of the stack */

/* About how many additions take as long. */
unsigned rp_opcode_work(enum rp_opcode opcode);
struct rp_instruction {
    enum rp_opcode opcode;
    unsigned index;
    double number;
};

struct rp_formula {
    unsigned count;
    unsigned depth; /* the most values that are ever on the stack */
    unsigned work;  /* about how many additions take as long as the program, for one sample */
    struct rp_instruction instructions[RP_FORMULA_MOST_INSTRUCTIONS];
};

/* Gives the instruction that pushes a name's value, or refuses the name. An operand's begins with its @. It
 * is called at least once for each mention, in the order of the text. */
typedef bool rp_resolver(void *context, const char *name, struct rp_instruction *push,
                         struct rp_error *error);

/* An error continues the sentence "step 3 (map x +) ...". */
bool rp_formula_parse(const char *text, rp_resolver *resolve, void *context, struct rp_formula *formula,
                      struct rp_error *error);

bool rp_formula_has(const struct rp_formula *formula, enum rp_opcode opcode);

/* Offers the functions and constants, for a resolver's guess at a name that it refuses. */
struct rp_guess;
void rp_formula_offer_names(struct rp_guess *guess);
