/* The one result of a live input whose batches are summed, averaged or gathered. */
#pragma once

#include "client/lib/live/batching.h"

/* Zero is a valid start. */
struct rp_combination {
    void *data; /* sums in double, or the gathered results */
    uint64_t room, units;
    rowpipe_result *finished; /* by the chain's later steps, if it has any */
};

/* Fails now, and not at the end, if the later steps cannot take what so many units give. */
bool rp_combination_check(const struct rp_batching *batching, uint64_t units, struct rp_error *error);

/* Takes the results of the next batch. */
bool rp_combination_add(struct rp_combination *combination, const struct rp_batching *batching,
                        const rowpipe_array *results, uint64_t units, struct rp_error *error);

/* Returns the data of the plan's array, which lasts as long as the combination. */
void *rp_combination_finish(struct rp_combination *combination, const struct rp_batching *batching,
                            struct rp_error *error);

void rp_combination_destroy(struct rp_combination *combination);
