/* One row after one step. The values are the result of a job of their own, whose chain ends there. That job
 * has the whole array's shape but covers one row, so the row keeps its number, its halo and its operands.
 * From a step that gathers on, the job covers all rows, and the middle one of its items is kept. */
#pragma once

#include "client/lib/inspection/row_source.h"

struct rp_inspector {
    rowpipe_connection *connection;
    struct rp_row_source source;
    rowpipe_job_options options;
    uint64_t row;        /* in the source's numbering */
    const char *chain;   /* the steps up to the one in hand */
    rowpipe_array total; /* if steps follow one, the row that they start from; with data once it is known */
};

/* Reads the row into the array of a step that has its axes. The caller frees the data, even on failure. */
bool rp_inspect_input(const struct rp_inspector *inspector, rowpipe_step *input, struct rp_error *error);

/* Runs the inspector's chain as it now stands. The values are freed in the same way. */
bool rp_inspect_step(struct rp_inspector *inspector, rowpipe_array *values, rowpipe_error *error);
