/* One batch of a live input, as an ordinary job. */
#pragma once

#include "client/lib/live/batching.h"

struct rp_live_batch {
    const struct rp_batching *batching;
    uint64_t first, count;      /* its units */
    uint64_t first_item, items; /* those that it reads, halo included */
    uint8_t *input, *results;   /* of its first item, and of the unit there or the whole batch */
    rowpipe_job *job;           /* NULL unless it is in flight */
    uint64_t failing_since_ns;
};

bool rp_batch_submit(struct rp_live_batch *batch, struct rp_error *error);

/* Those of its own units, or its sums. */
rowpipe_array rp_batch_results(const struct rp_live_batch *batch);
