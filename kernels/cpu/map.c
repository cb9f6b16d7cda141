/* Interprets map's program. Each instruction runs over a whole block, which pays for looking it up. */
#include "kernels/cpu/polar.h"
#include "kernels/cpu/vector_math.h"
#include "kernels/cpu/wide.h"

/* A value on the stack. A pitch of 0 makes one vector serve the whole block, so constants cost nothing. */
struct stack_entry {
    const vec *values;
    size_t pitch;
};

static struct stack_entry push(const struct rp_instruction *instruction, const struct rp_wide_block *block,
                               vec *to)
{
    const struct rp_form *in = &block->step->in;
    const size_t each = block->wides_per_column, count = block->count;
    switch (instruction->opcode) {
    case RP_MAP_X:
        return (struct stack_entry){block->values, 1};
    case RP_MAP_COL:
        for (size_t i = 0, j = block->first_column; i < count; i += each, j++)
            to[i] = to[i + each - 1] = splat(in->start + in->step * (double)j);
        return (struct stack_entry){to, 1};
    case RP_MAP_ROW:
        for (size_t lane = 0; lane < each * LANES; lane++)
            lanes_of(to)[lane] = block->first_row + (double)lane;
        for (size_t i = each; i < count; i++)
            to[i] = to[i - each];
        return (struct stack_entry){to, 1};
    default:
        to[0] = splat(instruction->number);
        return (struct stack_entry){to, 0};
    }
}

/* A function of one argument ignores the second. `to` may be the first's, so a constant must be read before
 * it is overwritten: hence backwards. */
static void apply(enum rp_opcode opcode, struct stack_entry first, struct stack_entry second, vec *to,
                  size_t count)
{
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
        CASE(RP_MAP_NEGATE, -a);
        CASE(RP_MAP_SQUARE, a * a);
        CASE(RP_MAP_SIN, vector_sin(a));
        CASE(RP_MAP_COS, vector_cos(a));
        CASE(RP_MAP_TAN, vector_tan(a));
        CASE(RP_MAP_EXP, vector_exp(a));
        CASE(RP_MAP_LOG, vector_log(a));
        CASE(RP_MAP_LOG10, vector_log10(a));
        CASE(RP_MAP_SQRT, square_root(a));
        CASE(RP_MAP_ABS, absolute(a));
        CASE(RP_MAP_FLOOR, rounded_down(a));
        CASE(RP_MAP_ADD, a + b);
        CASE(RP_MAP_SUBTRACT, a - b);
        CASE(RP_MAP_MULTIPLY, a * b);
        CASE(RP_MAP_DIVIDE, a / b);
        CASE(RP_MAP_POWER, vector_pow(a, b));
        CASE(RP_MAP_MIN, choose(is_nan(a), a, smaller(a, b)));
        CASE(RP_MAP_MAX, choose(is_nan(a), a, larger(a, b)));
        CASE(RP_MAP_ATAN2, vector_atan2(a, b));
        CASE(RP_MAP_HYPOT, magnitude((cvec){a, b})); /* exact beside 0, unlike libmvec's */
    default:
        __builtin_unreachable();
    }
#undef CASE
}

void rp_map_block(const struct rp_wide_block *block)
{
    const struct rp_map *map = block->step->map;
    vec storage[RP_MAP_MOST_DEPTH][BLOCK_WIDES];
    struct stack_entry stack[RP_MAP_MOST_DEPTH];
    size_t depth = 0;
    for (size_t at = 0; at < map->count; at++) {
        const enum rp_opcode opcode = map->instructions[at].opcode;
        if (opcode < RP_MAP_FIRST_UNARY) {
            stack[depth] = push(&map->instructions[at], block, storage[depth]);
            depth++;
            continue;
        }
        /* NOLINTBEGIN(clang-analyzer-core.*): the parser gives every function its arguments */
        const struct stack_entry second = stack[depth - 1];
        depth -= opcode >= RP_MAP_FIRST_BINARY;
        const struct stack_entry first = stack[depth - 1];
        const bool is_last = at + 1 == map->count, varies = is_last || first.pitch || second.pitch;
        vec *to = is_last ? block->values : storage[depth - 1];
        apply(opcode, first, second, to, varies ? block->count : 1);
        stack[depth - 1] = (struct stack_entry){to, varies};
    }
    if (map->count == 1)
        for (size_t i = 0; i < block->count; i++)
            block->values[i] = stack[0].values[i * stack[0].pitch];
    /* NOLINTEND(clang-analyzer-core.*) */
}
