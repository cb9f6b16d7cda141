/* What filter and cumsum need so that many threads can share a row, though each sample depends on
 * the last. */
#pragma once

#include "kernels/chain/plan.h"

/* The samples that a thread of filter holds. It is odd, which spreads a warp over the banks. */
#define RP_CUDA_FILTER_RUN 9

/* Where a section's transition over so many runs lies: up to a warp's, or those of up to 16 whole warps. */
#define RP_CUDA_TRANSITION(runs) ((runs) <= 32 ? (runs) : 31 + (runs) / 32)
#define RP_CUDA_MOST_RUNS 512

struct rp_cuda_section {
    struct rp_section section;
    double transitions[RP_CUDA_TRANSITION(RP_CUDA_MOST_RUNS) + 1][4];
};

/* A filter's table. */
struct rp_cuda_filter {
    struct rp_cuda_section sections[RP_MOST_SECTIONS];
    double piece_transition[4 * RP_MOST_SECTIONS * RP_MOST_SECTIONS];
};

/* What a piece of a long row leaves if it starts from rest, for the real and the imaginary parts. */
struct rp_cuda_piece_states {
    double parts[2][2 * RP_MOST_SECTIONS];
};

/* The columns that one block takes of a long row. */
uint64_t rp_cuda_recurrence_piece(const struct rp_step *step);

void rp_cuda_fill_filter(const struct rp_step *step, struct rp_cuda_filter *table);
