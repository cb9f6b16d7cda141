#include "kernels/chain/fits/expression.h"

#include <string.h>

#include "common/util.h"

#define NEVER UINT16_MAX

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static bool same_node(const struct rp_node *a, const struct rp_node *b)
{
    return a->opcode == b->opcode && !memcmp(a->from, b->from, sizeof a->from) && a->index == b->index &&
           bits_of(a->number) == bits_of(b->number);
}

static size_t hash_of(const struct rp_node *node)
{
    const uint64_t parts[] = {node->opcode,  node->from[0], node->from[1],
                              node->from[2], node->index,   bits_of(node->number)};
    uint64_t hash = 0;
    for (size_t i = 0; i < RP_COUNT(parts); i++)
        hash = (hash ^ hash >> 32 ^ parts[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (size_t)(hash >> 50);
}

static rp_node_id intern(struct rp_graph *graph, struct rp_node node)
{
    size_t at = hash_of(&node) % RP_COUNT(graph->table);
    for (; graph->table[at]; at = (at + 1) % RP_COUNT(graph->table))
        if (same_node(&graph->nodes[graph->table[at] - 1], &node))
            return graph->table[at] - 1;
    if (graph->count == RP_MOST_NODES) {
        graph->is_full = true;
        return 0;
    }
    graph->nodes[graph->count++] = node;
    graph->table[at] = (rp_node_id)graph->count;
    return graph->table[at] - 1;
}

rp_node_id rp_graph_number(struct rp_graph *graph, double number)
{
    return intern(graph, (struct rp_node){RP_FORMULA_NUMBER, .number = number});
}

rp_node_id rp_graph_leaf(struct rp_graph *graph, enum rp_opcode opcode, unsigned index, bool varies)
{
    return intern(graph, (struct rp_node){opcode, .index = (rp_node_id)index, .varies = varies,
                                          .parameters = opcode == RP_FORMULA_NAMED ? 1U << index : 0});
}

rp_node_id rp_graph_apply(struct rp_graph *graph, enum rp_opcode opcode, rp_node_id a, rp_node_id b,
                          rp_node_id c)
{
    const bool swaps = (opcode == RP_FORMULA_ADD || opcode == RP_FORMULA_MULTIPLY) && a > b;
    const rp_node_id given[] = {swaps ? b : a, swaps ? a : b, c};
    struct rp_node node = {opcode};
    double numbers[RP_COUNT(given)] = {0};
    bool is_constant = true;
    for (unsigned i = 0; i < rp_opcode_arguments(opcode); i++) {
        const struct rp_node *argument = &graph->nodes[node.from[i] = given[i]];
        numbers[i] = argument->number;
        is_constant &= argument->opcode == RP_FORMULA_NUMBER;
        node.varies |= argument->varies;
        node.parameters |= argument->parameters;
        node.may_overflow |= argument->may_overflow;
    }
    if (is_constant)
        return rp_graph_number(graph, rp_opcode_apply(opcode, numbers[0], numbers[1], numbers[2]));
    node.may_overflow |= node.varies && (opcode == RP_FORMULA_EXP || opcode == RP_FORMULA_POWER ||
                                         opcode == RP_FORMULA_LOG || opcode == RP_FORMULA_LOG10 ||
                                         (opcode == RP_FORMULA_DIVIDE && graph->nodes[b].varies));
    return intern(graph, node);
}

struct compiler {
    const struct rp_graph *graph;
    struct rp_fit_instruction *instructions;
    struct rp_fit_program *program;
    rp_node_id last_use[RP_MOST_NODES]; /* 0 if it is not needed, and NEVER for a result */
    uint16_t slot_of[RP_MOST_NODES];
    uint16_t free_slots[RP_FIT_MOST_SLOTS];
    unsigned free_count;
};

static bool emit(struct compiler *compiler, rp_node_id id)
{
    const struct rp_node *nodes = compiler->graph->nodes, *node = &nodes[id];
    struct rp_fit_program *program = compiler->program;
    if (program->count == RP_FIT_MOST_INSTRUCTIONS)
        return false;
    struct rp_fit_instruction *instruction = &compiler->instructions[program->count++];
    *instruction = (struct rp_fit_instruction){node->opcode, .index = node->index, .number = node->number};
    const unsigned arguments = rp_opcode_arguments(node->opcode);
    for (unsigned i = 0; arguments && i < RP_COUNT(node->from); i++) {
        const rp_node_id from = node->from[i < arguments ? i : 0];
        instruction->from[i] = compiler->slot_of[from];
        if (nodes[from].varies && compiler->last_use[from] == id) {
            compiler->last_use[from] = NEVER;
            compiler->free_slots[compiler->free_count++] = compiler->slot_of[from];
        }
    }
    instruction->to = compiler->slot_of[id] =
        compiler->free_count ? compiler->free_slots[--compiler->free_count] : (uint16_t)program->slots++;
    program->hoisted += !node->varies;
    program->work += node->varies ? (int)rp_opcode_work(node->opcode) : 0;
    return program->slots <= RP_FIT_MOST_SLOTS;
}

bool rp_graph_compile(const struct rp_graph *graph, const rp_node_id *results, int slopes,
                      struct rp_fit_instruction *instructions, struct rp_fit_program *program)
{
    if (graph->is_full)
        return false;
    struct compiler compiler = {graph, instructions, program};
    for (int i = 0; i <= slopes; i++)
        compiler.last_use[results[i]] = NEVER;
    for (unsigned id = graph->count; id-- > 0;) {
        const struct rp_node *node = &graph->nodes[id];
        for (unsigned i = 0; compiler.last_use[id] && i < rp_opcode_arguments(node->opcode); i++)
            compiler.last_use[node->from[i]] = (rp_node_id)rp_max(compiler.last_use[node->from[i]], id);
    }

    *program = (struct rp_fit_program){0};
    for (int varies = 0; varies < 2; varies++)
        for (unsigned id = 0; id < graph->count; id++)
            if (compiler.last_use[id] && graph->nodes[id].varies == varies &&
                !emit(&compiler, (rp_node_id)id))
                return false;
    program->value = compiler.slot_of[results[0]];
    for (int i = 0; i < slopes; i++)
        program->slopes[i] = compiler.slot_of[results[1 + i]];
    return true;
}
