/* The instructions of a formula, and what each computes. */
#pragma once

#include <math.h>

#include "common/span.h"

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

/* Its result, if it takes arguments. It ignores those that it does not take. The planner folds constants with
 * this, and a GPU's kernels call it, mostly with an opcode that is known to the compiler. */
RP_ANY_PROCESSOR static inline __attribute__((always_inline)) double
rp_opcode_apply(enum rp_opcode opcode, double a, double b, double c)
{
    switch (opcode) {
    case RP_FORMULA_NEGATE:
        return -a;
    case RP_FORMULA_SQUARE:
        return a * a;
    case RP_FORMULA_SIN:
        return sin(a);
    case RP_FORMULA_COS:
        return cos(a);
    case RP_FORMULA_TAN:
        return tan(a);
    case RP_FORMULA_ATAN:
        return atan(a);
    case RP_FORMULA_TANH:
        return tanh(a);
    case RP_FORMULA_ERF:
        return erf(a);
    case RP_FORMULA_EXP:
        return exp(a);
    case RP_FORMULA_LOG:
        return log(a);
    case RP_FORMULA_LOG10:
        return log10(a);
    case RP_FORMULA_SQRT:
        return sqrt(a);
    case RP_FORMULA_ABS:
        return fabs(a);
    case RP_FORMULA_FLOOR:
        return floor(a);
    case RP_FORMULA_ADD:
        return a + b;
    case RP_FORMULA_SUBTRACT:
        return a - b;
    case RP_FORMULA_MULTIPLY:
        return a * b;
    case RP_FORMULA_DIVIDE:
        return a / b;
    case RP_FORMULA_POWER:
        return pow(a, b);
    case RP_FORMULA_MIN: /* with || a GPU would branch */
        return (a < b) | (bool)isnan(a) ? a : b;
    case RP_FORMULA_MAX:
        return (a > b) | (bool)isnan(a) ? a : b;
    case RP_FORMULA_ATAN2:
        return atan2(a, b);
    case RP_FORMULA_HYPOT:
        return hypot(a, b);
    case RP_FORMULA_LESS:
        return a < b;
    case RP_FORMULA_AT_MOST:
        return a <= b;
    case RP_FORMULA_GREATER:
        return a > b;
    case RP_FORMULA_AT_LEAST:
        return a >= b;
    case RP_FORMULA_EQUAL:
        return a == b;
    case RP_FORMULA_UNEQUAL:
        return a != b;
    case RP_FORMULA_WHERE:
        return a != 0 ? b : c;
    default:
        return NAN;
    }
}
