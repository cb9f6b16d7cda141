/* How a live input's chain is run in batches.
 *
 * The input is a sequence of items along its first axis. A unit is what has a result of its own: an item, or
 * a recording's window. Unit u is the `window` items from u * hop on, and also reads `before` and `after`
 * items round those. A batch is a job on some consecutive units. */
#pragma once

#include "client/lib/submit.h"

/* What becomes of the batches' results. */
enum rp_combining {
    RP_PASSED_ON,
    RP_SUMMED,   /* they are partial totals */
    RP_AVERAGED, /* they are the densities of `welch` */
    RP_GATHERED, /* later steps need every window at once */
};

struct rp_batching {
    rowpipe_connection *connection;
    struct rp_kept_set *kept; /* with the operands, which every batch would otherwise send */
    char *chain;
    rowpipe_array input; /* with the length that it was planned for */
    bool knows_length;
    int axis;
    rowpipe_job_options options;
    rowpipe_result *plan;

    uint64_t window, hop, before, after;
    uint64_t item_bytes, item_rows;
    enum rp_combining combining;
    bool reads_position;  /* a result depends on how far into the input it lies */
    rowpipe_array result; /* of a batch; unless that is summed or averaged, of one unit */

    /* Of a recording. The steps from the one that cuts windows up to `later_step` run in the batches. */
    size_t window_step, later_step;
};

/* Asks the daemon for the plan. Destroy the batching even after a failure. */
bool rp_batching_init(struct rp_batching *batching, rowpipe_connection *connection,
                      const struct rp_job_arguments *arguments, struct rp_error *error);
void rp_batching_destroy(struct rp_batching *batching);

static inline bool rp_is_recording(const struct rp_batching *batching)
{
    return batching->item_rows == 0;
}

/* A batch then has one result, however many units it has. */
static inline bool rp_adds_batches(const struct rp_batching *batching)
{
    return batching->combining == RP_SUMMED || batching->combining == RP_AVERAGED;
}

/* The whole units in so many items, halo apart. */
static inline uint64_t rp_units_in(const struct rp_batching *batching, uint64_t items)
{
    return items < batching->window ? 0 : (items - batching->window) / batching->hop + 1;
}

/* The items that so many units need, one or more, with the halo after them. */
static inline uint64_t rp_items_for(const struct rp_batching *batching, uint64_t units)
{
    return (units - 1) * batching->hop + batching->window + batching->after;
}

static inline rowpipe_array rp_with_length(rowpipe_array array, uint64_t length, void *data)
{
    array.shape[0] = length;
    array.data = data;
    return array;
}

/* Both return text to free. The first is a recording's chain for the batch that begins at this unit, and the
 * second the steps that are left, for an input with the coordinates of the batches' results. */
char *rp_batching_window_chain(const struct rp_batching *batching, uint64_t first, struct rp_error *error);
char *rp_batching_later_chain(const struct rp_batching *batching, struct rp_error *error);

/* Runs a job with the operands, and waits. */
rowpipe_result *rp_batching_run(const struct rp_batching *batching, const struct rp_job_arguments *arguments,
                                struct rp_error *error);

/* Whether a job that failed so, after its own retries, is to be submitted again. Only an input of unknown
 * length waits so for a daemon, since it cannot be had a second time. `since_ns` is 0 before its first
 * failure. */
bool rp_batching_should_retry(const struct rp_batching *batching, const rowpipe_error *failure,
                              uint64_t *since_ns);

/* Plans the chain again, for an input of so many items. */
bool rp_batching_replan(struct rp_batching *batching, uint64_t items, struct rp_error *error);
