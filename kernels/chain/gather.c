#include "kernels/chain/gather.h"

#include <inttypes.h>

bool rp_narrow_to_slab(const struct rp_draft *draft, uint64_t *first, uint64_t *count, struct rp_error *error)
{
    const struct rp_slab slab = draft->request->slab;
    draft->step->gather.has_slabs = true;
    if (!slab.count)
        return true;
    if (slab.first > *count || slab.count > *count - slab.first)
        return rp_fail(error, RP_INVALID,
                       "makes %" PRIu64 " slices, so it has no slab of %" PRIu64 " from slice %" PRIu64,
                       *count, slab.count, slab.first);
    *first += slab.first;
    *count = slab.count;
    return true;
}
