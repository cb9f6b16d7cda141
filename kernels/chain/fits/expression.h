/* Expressions as a graph, in which equal parts are one node and constants are folded. */
#pragma once

#include "kernels/chain/fits/program.h"
#include "kernels/chain/formula.h"

#define RP_MOST_NODES 8192

typedef uint16_t rp_node_id;

/* Its arguments are earlier nodes, and those that it does not take are 0. */
struct rp_node {
    enum rp_opcode opcode;
    rp_node_id from[3], index;
    double number;
    uint32_t parameters; /* a bit for each that it depends on */
    bool varies;         /* from sample to sample */
    bool may_overflow;   /* at finite samples and sensible parameters */
};

/* Zero is empty. Once it is full, all new nodes are node 0, and it makes no program. */
struct rp_graph {
    unsigned count;
    bool is_full;
    struct rp_node nodes[RP_MOST_NODES];
    rp_node_id table[2 * RP_MOST_NODES]; /* by hash: a node's id, plus 1 */
};

rp_node_id rp_graph_number(struct rp_graph *graph, double number);
/* A parameter, or an input. */
rp_node_id rp_graph_leaf(struct rp_graph *graph, enum rp_opcode opcode, unsigned index, bool varies);
rp_node_id rp_graph_apply(struct rp_graph *graph, enum rp_opcode opcode, rp_node_id a, rp_node_id b,
                          rp_node_id c);

/* Writes the program that computes the value, results[0], and the slopes that follow it. `instructions` has
 * room for the most. False if the program would pass a limit. */
bool rp_graph_compile(const struct rp_graph *graph, const rp_node_id *results, int slopes,
                      struct rp_fit_instruction *instructions, struct rp_fit_program *program);
