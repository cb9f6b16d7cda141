/* Takes a live input's pieces to the outputs and the summary.
 *
 * The library gives a recording's result window by window, with all the channels of each. Here it is put in C
 * order, where some channels may come before the windows. While its length is unknown, the outputs that
 * cannot grow wait for it in a spool. */
#pragma once

#include "client/cli/command/outputs.h"
#include "client/cli/summary/summary.h"
#include "client/cli/summary/values.h"

struct live_results {
    rowpipe_live *live;
    rowpipe_result whole; /* its length is settled only at the end, unless the input's is known */
    bool knows_length;
    unsigned axis;            /* of `whole`, where the library's first axis lies */
    uint64_t outer, inner;    /* the channels before that axis, and those after the result's own */
    struct rp_layout columns; /* of the pieces as the library gives them, which a summary takes */

    /* Set these after live_results_init. The summary may be NULL. */
    struct outputs *outputs;
    struct summary *summary;
    struct values *values;

    uint64_t samples, samples_placed;
    struct file backlog;
    void *scratch;
    uint64_t write_ns;
};

/* `plan` describes the whole result, or is NULL if the input's length is unknown. */
void live_results_init(struct live_results *results, rowpipe_live *live, const rowpipe_result *plan,
                       unsigned axis);

/* How the outputs will be written, once the length is known. */
struct pieces live_results_pieces(const struct live_results *results);

/* Whether each piece simply continues the result, in C order. */
bool live_results_grow(const struct live_results *results);

bool live_results_add(struct live_results *results, const rowpipe_array *piece, struct rp_error *error);

/* Afterwards the outputs have it all, and need only be committed. */
bool live_results_finish(struct live_results *results, struct rp_error *error);

void live_results_close(struct live_results *results);
