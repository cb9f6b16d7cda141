#include "kernels/cuda/tile/recurrence.h"

#include "common/util.h"

/* Enough to fill a large GPU with one row. Each block follows the state through all those before its own. */
#define MOST_PIECES 256

uint64_t rp_cuda_recurrence_piece(const struct rp_step *step)
{
    return rp_round_up(rp_divide_up(step->in.length, MOST_PIECES),
                       (uint64_t)RP_CUDA_MOST_RUNS * RP_CUDA_FILTER_RUN);
}

void rp_cuda_fill_filter(const struct rp_step *step, struct rp_cuda_filter *table)
{
    const struct rp_filter *filter = &step->filter;
    for (unsigned k = 0; k < filter->count; k++) {
        table->sections[k].section = filter->sections[k];
        for (uint64_t runs = 0; runs <= RP_CUDA_MOST_RUNS; runs += runs < 32 ? 1 : 32)
            rp_sections_transition(&filter->sections[k], 1, runs * RP_CUDA_FILTER_RUN,
                                   table->sections[k].transitions[RP_CUDA_TRANSITION(runs)]);
    }
    rp_sections_transition(filter->sections, filter->count, rp_cuda_recurrence_piece(step),
                           table->piece_transition);
}
