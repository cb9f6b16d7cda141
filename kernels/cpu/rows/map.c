/* Interprets map's program. Each instruction runs over a whole block, which pays for looking it up. */
#include "kernels/cpu/rows/in_double.h"
#include "kernels/cpu/tile/polar.h"
#include "kernels/cpu/tile/vector_math.h"

static double row_coordinate(const struct rp_map *map, double row)
{
    return map->height ? map->down_start + (double)((uint64_t)row % map->height) * map->down_step : row;
}

static struct rp_wide_values push(const struct rp_instruction *instruction, const struct rp_wide_block *block,
                                  vec *to)
{
    const struct rp_form *in = &block->step->in;
    const size_t each = block->wides_per_column, count = block->count;
    switch (instruction->opcode) {
    case RP_FORMULA_X:
        return (struct rp_wide_values){block->values, 1};
    case RP_FORMULA_COL:
        for (size_t i = 0, j = block->first_column; i < count; i += each, j++)
            to[i] = to[i + each - 1] = splat(in->start + in->step * (double)j);
        return (struct rp_wide_values){to, 1};
    case RP_FORMULA_ROW:
        for (size_t lane = 0; lane < each * LANES; lane++)
            lanes_of(to)[lane] = row_coordinate(block->step->map, block->first_row + (double)lane);
        for (size_t i = each; i < count; i++)
            to[i] = to[i - each]; /* NOLINT(clang-analyzer-core.uninitialized.Assign): set lane by lane */
        return (struct rp_wide_values){to, 1};
    case RP_FORMULA_NAMED:
    case RP_FORMULA_OPERAND:
        block->fetch(block, instruction, to);
        return (struct rp_wide_values){to, 1};
    default:
        to[0] = splat(instruction->number);
        return (struct rp_wide_values){to, 0};
    }
}

INLINE vec one_if(mask holds)
{
    return choose(holds, splat(1), splat(0));
}

/* `to` may be the first argument's, so a constant must be read before it is overwritten: hence backwards. */
void rp_apply_opcode(enum rp_opcode opcode, const struct rp_wide_values *arguments, vec *to, size_t count)
{
    /* A function of fewer than three arguments ignores the rest. */
    const size_t last = rp_opcode_arguments(opcode) - 1;
    const struct rp_wide_values first = arguments[0], second = arguments[last > 0], third = arguments[last];

#define CASE(opcode, expression)                                                              \
    case opcode:                                                                              \
        UNROLL_BY_FOUR                                                                        \
        for (size_t i = count; i-- > 0;) {                                                    \
            const vec a = first.values[i * first.pitch], b = second.values[i * second.pitch]; \
            (void)b;                                                                          \
            to[i] = (expression);                                                             \
        }                                                                                     \
        break

    switch (opcode) {
        CASE(RP_FORMULA_NEGATE, -a);
        CASE(RP_FORMULA_SQUARE, a * a);
        CASE(RP_FORMULA_SIN, vector_sin(a));
        CASE(RP_FORMULA_COS, vector_cos(a));
        CASE(RP_FORMULA_TAN, vector_tan(a));
        CASE(RP_FORMULA_ATAN, vector_atan(a));
        CASE(RP_FORMULA_TANH, vector_tanh(a));
        CASE(RP_FORMULA_ERF, vector_erf(a));
        CASE(RP_FORMULA_EXP, vector_exp(a));
        CASE(RP_FORMULA_LOG, vector_log(a));
        CASE(RP_FORMULA_LOG10, vector_log10(a));
        CASE(RP_FORMULA_SQRT, square_root(a));
        CASE(RP_FORMULA_ABS, absolute(a));
        CASE(RP_FORMULA_FLOOR, rounded_down(a));
        CASE(RP_FORMULA_ADD, a + b);
        CASE(RP_FORMULA_SUBTRACT, a - b);
        CASE(RP_FORMULA_MULTIPLY, a * b);
        CASE(RP_FORMULA_DIVIDE, a / b);
        CASE(RP_FORMULA_POWER, vector_pow(a, b));
        CASE(RP_FORMULA_MIN, choose(is_nan(a), a, smaller(a, b)));
        CASE(RP_FORMULA_MAX, choose(is_nan(a), a, larger(a, b)));
        CASE(RP_FORMULA_ATAN2, vector_atan2(a, b));
        CASE(RP_FORMULA_HYPOT, magnitude((cvec){a, b})); /* exact beside 0, unlike libmvec's */
        CASE(RP_FORMULA_LESS, one_if(a < b));
        CASE(RP_FORMULA_AT_MOST, one_if(a <= b));
        CASE(RP_FORMULA_GREATER, one_if(a > b));
        CASE(RP_FORMULA_AT_LEAST, one_if(a >= b));
        CASE(RP_FORMULA_EQUAL, one_if(a == b));
        CASE(RP_FORMULA_UNEQUAL, one_if(a != b));
        CASE(RP_FORMULA_WHERE, choose(a != 0, b, third.values[i * third.pitch]));
    default:
        __builtin_unreachable();
    }
#undef CASE
}

void rp_map_block(const struct rp_wide_block *block)
{
    const struct rp_formula *formula = &block->step->map->formula;
    vec storage[RP_FORMULA_MOST_DEPTH][BLOCK_WIDES];
    struct rp_wide_values stack[RP_FORMULA_MOST_DEPTH];
    size_t depth = 0;
    /* NOLINTBEGIN(clang-analyzer-core.*): the parser gives every function its arguments */
    for (size_t at = 0; at < formula->count; at++, depth++) {
        const struct rp_instruction *instruction = &formula->instructions[at];
        if (instruction->opcode < RP_FORMULA_FIRST_UNARY) {
            stack[depth] = push(instruction, block, storage[depth]);
            continue;
        }
        const bool is_last = at + 1 == formula->count;
        bool varies = is_last;
        for (size_t taken = 0; taken < rp_opcode_arguments(instruction->opcode); taken++)
            varies |= stack[--depth].pitch;
        vec *to = is_last ? block->values : storage[depth];
        rp_apply_opcode(instruction->opcode, &stack[depth], to, varies ? block->count : 1);
        stack[depth] = (struct rp_wide_values){to, varies};
    }
    if (formula->count == 1)
        for (size_t i = 0; i < block->count; i++)
            block->values[i] = stack[0].values[i * stack[0].pitch];
    /* NOLINTEND(clang-analyzer-core.*) */
}
