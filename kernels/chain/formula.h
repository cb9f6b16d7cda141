/* A formula, as a short program for a stack machine that every device interprets. It has no jumps, so its
 * cost is bounded by its length. The parser knows numbers, constants, operators and functions. What any other
 * name means is up to its caller. */
#pragma once

#include <stdint.h>

#include "common/error.h"

#define RP_FORMULA_MOST_INSTRUCTIONS 256
#define RP_FORMULA_MOST_DEPTH 16 /* of the stack */

enum rp_opcode {
    /* These push a value. */
    RP_FORMULA_NUMBER,
    RP_FORMULA_X,
    RP_FORMULA_COL,     /* the column's coordinate */
    RP_FORMULA_ROW,     /* the row's number in the whole array */
    RP_FORMULA_NAMED,   /* a named column or a fit's parameter, by its index */
    RP_FORMULA_OPERAND, /* by its index among the formula's own */
    /* These replace the top one. */
    RP_FORMULA_NEGATE,
    RP_FORMULA_SQUARE,
    RP_FORMULA_SIN,
    RP_FORMULA_COS,
    RP_FORMULA_TAN,
    RP_FORMULA_ATAN,
    RP_FORMULA_TANH,
    RP_FORMULA_ERF,
    RP_FORMULA_EXP,
    RP_FORMULA_LOG,
    RP_FORMULA_LOG10,
    RP_FORMULA_SQRT,
    RP_FORMULA_ABS,
    RP_FORMULA_FLOOR,
    /* These replace the top two, of which the top is the second argument. */
    RP_FORMULA_ADD,
    RP_FORMULA_SUBTRACT,
    RP_FORMULA_MULTIPLY,
    RP_FORMULA_DIVIDE,
    RP_FORMULA_POWER,
    RP_FORMULA_MIN, /* NaN if either is, as is the next */
    RP_FORMULA_MAX,
    RP_FORMULA_ATAN2,
    RP_FORMULA_HYPOT,
    RP_FORMULA_LESS, /* a comparison gives 1 or 0 */
    RP_FORMULA_AT_MOST,
    RP_FORMULA_GREATER,
    RP_FORMULA_AT_LEAST,
    RP_FORMULA_EQUAL,
    RP_FORMULA_UNEQUAL,
    /* This replaces the top three: by the third if the first is 0, and otherwise by the second. */
    RP_FORMULA_WHERE,
};

#define RP_FORMULA_FIRST_UNARY RP_FORMULA_NEGATE
#define RP_FORMULA_FIRST_BINARY RP_FORMULA_ADD

/* How many values it takes off the stack. */
static inline unsigned rp_opcode_arguments(enum rp_opcode opcode)
{
    return (opcode >= RP_FORMULA_FIRST_UNARY) + (opcode >= RP_FORMULA_FIRST_BINARY) +
           (opcode == RP_FORMULA_WHERE);
}

/* About how many additions take as long. */
unsigned rp_opcode_work(enum rp_opcode opcode);
/* Its result, if it takes arguments. It ignores those that it does not take. */
double rp_opcode_apply(enum rp_opcode opcode, double a, double b, double c);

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
