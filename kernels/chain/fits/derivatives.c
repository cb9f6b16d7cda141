/* Forward differentiation, one parameter at a time. Most slopes within a formula are 0 and cost nothing, and
 * the graph shares what the others have in common. Unlike the reverse way, it never multiplies by the branch
 * of a `where` that was not taken, which may be NaN. */
#include "kernels/chain/fits/derivatives.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/chain/fits/expression.h"

/* A graph's first nodes. */
enum { ZERO, ONE };

#define MOST_PRODUCTS_FOR_A_POWER 16

#define NUMBER(value) rp_graph_number(graph, value)
#define UNARY(name, a) rp_graph_apply(graph, RP_FORMULA_##name, a, 0, 0)
#define BINARY(name, a, b) rp_graph_apply(graph, RP_FORMULA_##name, a, b, 0)
#define WHERE(condition, a, b) rp_graph_apply(graph, RP_FORMULA_WHERE, condition, a, b)

static rp_node_id whole_power(struct rp_graph *graph, rp_node_id base, unsigned exponent)
{
    if (exponent == 1)
        return base;
    return exponent % 2 ? BINARY(MULTIPLY, base, whole_power(graph, base, exponent - 1))
                        : UNARY(SQUARE, whole_power(graph, base, exponent / 2));
}

/* The node for one of the formula's operations, or for products that are quicker. */
static rp_node_id value_of(struct rp_graph *graph, enum rp_opcode opcode, rp_node_id a, rp_node_id b,
                           rp_node_id c)
{
    const struct rp_node *second = &graph->nodes[b];
    const double size = fabs(second->number); /* 0 unless it is a number */
    if (opcode == RP_FORMULA_POWER && size >= 1 && size <= MOST_PRODUCTS_FOR_A_POWER && size == floor(size)) {
        const rp_node_id power = whole_power(graph, a, (unsigned)size);
        return second->number > 0 ? power : BINARY(DIVIDE, ONE, power);
    }
    /* Other quotients stay exact, for floor(x / 3). */
    int exponent;
    if (opcode == RP_FORMULA_DIVIDE && graph->nodes[a].varies && !second->varies &&
        (second->parameters || frexp(size, &exponent) == 0.5))
        return BINARY(MULTIPLY, a, BINARY(DIVIDE, ONE, b));
    return rp_graph_apply(graph, opcode, a, b, c);
}

static rp_node_id plain_product(struct rp_graph *graph, rp_node_id a, rp_node_id b)
{
    return a == ZERO || b == ZERO ? ZERO : a == ONE ? b : b == ONE ? a : BINARY(MULTIPLY, a, b);
}

/* A node, as what all samples share times what they do not. */
struct factors {
    rp_node_id shared, varying;
};

static struct factors factors_of(struct rp_graph *graph, rp_node_id id)
{
    const struct rp_node *node = &graph->nodes[id];
    if (!node->varies)
        return (struct factors){id, ONE};
    if (node->opcode == RP_FORMULA_NEGATE)
        return (struct factors){NUMBER(-1), node->from[0]};
    for (int side = 0; side < 2 && node->opcode == RP_FORMULA_MULTIPLY; side++)
        if (!graph->nodes[node->from[side]].varies)
            return (struct factors){node->from[side], node->from[!side]};
    return (struct factors){ONE, id};
}

/* The chain rule makes long products. Their shared factors are gathered, and so hoisted. */
static rp_node_id times(struct rp_graph *graph, rp_node_id a, rp_node_id b)
{
    if (a <= ONE || b <= ONE)
        return plain_product(graph, a, b);
    const struct factors first = factors_of(graph, a), second = factors_of(graph, b);
    return plain_product(graph, plain_product(graph, first.shared, second.shared),
                         plain_product(graph, first.varying, second.varying));
}

static rp_node_id plus(struct rp_graph *graph, rp_node_id a, rp_node_id b)
{
    return a == ZERO ? b : b == ZERO ? a : BINARY(ADD, a, b);
}

static rp_node_id negated(struct rp_graph *graph, rp_node_id a)
{
    return times(graph, NUMBER(-1), a);
}

static rp_node_id over(struct rp_graph *graph, rp_node_id a, rp_node_id b)
{
    return times(graph, a, BINARY(DIVIDE, ONE, b));
}

/* The derivative of a node by its first argument, or by its second. */
static rp_node_id partial(struct rp_graph *graph, rp_node_id id, bool by_second)
{
    const rp_node_id a = graph->nodes[id].from[0], b = graph->nodes[id].from[1];
    switch (graph->nodes[id].opcode) {
    case RP_FORMULA_NEGATE:
        return NUMBER(-1);
    case RP_FORMULA_SQUARE:
        return times(graph, NUMBER(2), a);
    case RP_FORMULA_SIN:
        return UNARY(COS, a);
    case RP_FORMULA_COS:
        return negated(graph, UNARY(SIN, a));
    case RP_FORMULA_TAN:
        return plus(graph, ONE, UNARY(SQUARE, id));
    case RP_FORMULA_ATAN:
        return over(graph, ONE, plus(graph, ONE, UNARY(SQUARE, a)));
    case RP_FORMULA_TANH:
        return BINARY(SUBTRACT, ONE, UNARY(SQUARE, id));
    case RP_FORMULA_ERF:
        return times(graph, NUMBER(M_2_SQRTPI), UNARY(EXP, UNARY(NEGATE, UNARY(SQUARE, a))));
    case RP_FORMULA_EXP:
        return id;
    case RP_FORMULA_LOG:
        return over(graph, ONE, a);
    case RP_FORMULA_LOG10:
        return over(graph, NUMBER(M_LOG10E), a);
    case RP_FORMULA_SQRT:
        return over(graph, NUMBER(0.5), id);
    case RP_FORMULA_ABS:
        return WHERE(BINARY(LESS, a, ZERO), NUMBER(-1), ONE);
    case RP_FORMULA_ADD:
        return ONE;
    case RP_FORMULA_SUBTRACT:
        return by_second ? NUMBER(-1) : ONE;
    case RP_FORMULA_MULTIPLY:
        return by_second ? a : b;
    case RP_FORMULA_DIVIDE:
        return over(graph, by_second ? negated(graph, id) : ONE, b);
    case RP_FORMULA_POWER:
        return times(graph, id, by_second ? UNARY(LOG, a) : over(graph, b, a));
    case RP_FORMULA_ATAN2:
        return over(graph, by_second ? negated(graph, a) : b,
                    plus(graph, UNARY(SQUARE, a), UNARY(SQUARE, b)));
    case RP_FORMULA_HYPOT:
        return over(graph, by_second ? b : a, id);
    default: /* it is flat between its jumps */
        return ZERO;
    }
}

/* Whether its slope may come out as 0 times infinity where its value is fine, as that of (x / tau)^beta does
 * at x = 0, and that of 1 / (1 + exp(x / width)) far from the edge. */
static bool may_be_indeterminate(const struct rp_graph *graph, const struct rp_node *node)
{
    const bool first_may = graph->nodes[node->from[0]].may_overflow;
    switch (node->opcode) {
    case RP_FORMULA_SQRT:
    case RP_FORMULA_POWER:
    case RP_FORMULA_HYPOT:
    case RP_FORMULA_ATAN2:
        return node->varies;
    case RP_FORMULA_DIVIDE:
        return graph->nodes[node->from[1]].may_overflow;
    case RP_FORMULA_ATAN:
    case RP_FORMULA_TANH:
    case RP_FORMULA_ERF:
    case RP_FORMULA_EXP:
        return first_may;
    default:
        return false;
    }
}

static rp_node_id choice(struct rp_graph *graph, rp_node_id condition, rp_node_id a, rp_node_id b)
{
    return a == b ? a : WHERE(condition, a, b);
}

/* `slopes` has those of the earlier nodes. */
static rp_node_id slope_of(struct rp_graph *graph, rp_node_id id, unsigned parameter,
                           const rp_node_id *slopes)
{
    const struct rp_node *node = &graph->nodes[id];
    const rp_node_id a = node->from[0], b = node->from[1];
    if (!(node->parameters >> parameter & 1))
        return ZERO;
    switch (node->opcode) {
    case RP_FORMULA_NAMED:
        return ONE;
    case RP_FORMULA_WHERE:
        return choice(graph, a, slopes[b], slopes[node->from[2]]);
    case RP_FORMULA_MIN:
    case RP_FORMULA_MAX:
        return choice(graph, BINARY(EQUAL, id, a), slopes[a], slopes[b]);
    default:
        break;
    }
    rp_node_id slope = ZERO;
    for (unsigned i = 0; i < rp_opcode_arguments(node->opcode); i++)
        if (slopes[node->from[i]] != ZERO)
            slope = plus(graph, slope, times(graph, partial(graph, id, i), slopes[node->from[i]]));
    if (slope == ZERO || !may_be_indeterminate(graph, node))
        return slope;
    return WHERE(BINARY(LESS, UNARY(ABS, slope), NUMBER(INFINITY)), slope, ZERO);
}

static bool input_varies(const struct rp_fit *fit, unsigned input)
{
    return input < RP_FIT_FIRST_OPERAND || fit->inputs[input].use.length > 1;
}

static rp_node_id read_formula(struct rp_graph *graph, const struct rp_formula *formula,
                               const struct rp_fit *fit)
{
    rp_node_id stack[RP_FORMULA_MOST_DEPTH + 2] = {0}, *top = stack;
    for (const struct rp_instruction *each = formula->instructions;
         each < formula->instructions + formula->count; each++, top++) {
        top -= rp_opcode_arguments(each->opcode);
        if (each->opcode == RP_FORMULA_NUMBER)
            *top = NUMBER(each->number);
        else if (each->opcode < RP_FORMULA_FIRST_UNARY)
            *top = rp_graph_leaf(graph, each->opcode, each->index,
                                 each->opcode == RP_FORMULA_OPERAND && input_varies(fit, each->index));
        else
            *top = value_of(graph, each->opcode, top[0], top[1], top[2]);
    }
    return stack[0];
}

struct differentiation {
    struct rp_graph graph;
    rp_node_id slopes[RP_MOST_NODES];
    struct rp_fit_instruction instructions[RP_FIT_MOST_INSTRUCTIONS];
};

static bool make_program(struct differentiation *work, const struct rp_formula *formula, struct rp_fit *fit)
{
    struct rp_graph *graph = &work->graph;
    NUMBER(0);
    NUMBER(1);
    rp_node_id results[1 + RP_FIT_MOST_PARAMETERS] = {read_formula(graph, formula, fit)};
    for (int i = 0; i < fit->count; i++) {
        if (fit->low[i] == fit->high[i])
            continue;
        for (rp_node_id id = 0; id <= results[0]; id++)
            work->slopes[id] = slope_of(graph, id, (unsigned)i, work->slopes);
        results[1 + i] = work->slopes[results[0]];
        const unsigned with_this = fit->linear | 1U << i;
        if (results[1 + i] != ZERO && !(graph->nodes[results[1 + i]].parameters & with_this))
            fit->linear = with_this;
    }
    return rp_graph_compile(graph, results, fit->count, work->instructions, &fit->program);
}

bool rp_differentiate(const struct rp_formula *formula, struct rp_fit *fit, struct rp_plan *plan,
                      struct rp_error *error)
{
    struct differentiation *work = calloc(1, sizeof *work);
    if (!work)
        return rp_out_of_memory(error);
    if (make_program(work, formula, fit)) {
        const size_t bytes = (size_t)fit->program.count * sizeof *work->instructions;
        void *kept = rp_plan_alloc(plan, bytes, error);
        fit->program.instructions = kept ? memcpy(kept, work->instructions, bytes) : NULL;
    } else {
        rp_error_set(error, RP_LIMIT,
                     "needs more than %d operations, or %d values at once, for its derivatives",
                     RP_FIT_MOST_INSTRUCTIONS, RP_FIT_MOST_SLOTS);
    }
    free(work);
    return fit->program.instructions;
}
