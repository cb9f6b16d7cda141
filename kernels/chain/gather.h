/* A step that gathers takes all of a job's planes into a store, which stays on one device, and then gives
 * other items out of it. A volume is such a store. The step works in three ways, each in chunks of its own:
 *
 *   add    puts a plane in the store, as the last pass of the plan that ends with the step
 *   fold   works on a batch of planes, once they have all been added
 *   emit   makes an item from the store, as the first pass of that plan's rest
 *
 * Batch b is the planes from b * batch_planes on, and the last may be short. The engine orders the chunks, so
 * a device needs no lock or event for a store:
 *
 *   - Planes are added in any order and several at once, but only to RP_OPEN_BATCHES batches: none of batch
 *     b + RP_OPEN_BATCHES before b has been folded.
 *   - A batch is folded after the one before it. Its units are folded in any order, and several at once.
 *   - Items are emitted after the last fold, in any order and several at once.
 *
 * So the bits repeat, and one batch is uploaded while another is folded. A new store is not cleared. */
#pragma once

#include "common/util.h"
#include "kernels/chain/draft.h"

#define RP_OPEN_BATCHES 2

static inline uint64_t rp_batch_count(const struct rp_gather *gather)
{
    return rp_divide_up(gather->planes, gather->batch_planes);
}

static inline uint64_t rp_planes_in_batch(const struct rp_gather *gather, uint64_t batch)
{
    return rp_min(gather->batch_planes, gather->planes - batch * gather->batch_planes);
}

/* Where a store that holds only the open batches keeps a plane, and how many places it needs. */
static inline uint64_t rp_place_in_batches(const struct rp_gather *gather, uint64_t plane)
{
    return plane % (RP_OPEN_BATCHES * gather->batch_planes);
}

static inline uint64_t rp_places_in_batches(const struct rp_gather *gather)
{
    return rp_min(gather->planes, RP_OPEN_BATCHES * gather->batch_planes);
}

/* For the rule of a step whose store shrinks with the items that it emits. Narrows the run of those to the
 * request's slab, if it has one. */
bool rp_narrow_to_slab(const struct rp_draft *draft, uint64_t *first, uint64_t *count,
                       struct rp_error *error);
