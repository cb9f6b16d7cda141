/* What a client must know of a plan to run it in batches, on an input that is too long for one job or has yet
 * to end. */
#pragma once

#include "kernels/chain/plan.h"

/* A row that the chain begins by cutting into windows, after any `coords`. Steps are numbered as in the
 * chain. */
struct rp_recording {
    uint64_t window, hop;
    size_t window_step;  /* `frames` or `welch` */
    size_t later_step;   /* the first that needs more than one window, or else the count of steps */
    bool averages;       /* the windows have one result between them, which is their mean */
    bool reads_position; /* one of the steps before `later_step` depends on where its window lies */
};

bool rp_recording_of(const struct rp_plan *plan, struct rp_recording *recording);

/* Whether a result depends on the number of its row, and not just on its neighbours. */
bool rp_plan_reads_row_number(const struct rp_plan *plan);
