/* Memory for a body or a result that must be held whole. All spools draw on one budget. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "common/error.h"

struct rp_spool_budget {
    uint64_t most;
    _Atomic uint64_t used;
};

/* Set the first two fields, and zero the rest. */
struct rp_spool {
    struct rp_spool_budget *budget;
    const struct rp_spool
        *sibling; /* its request's other spool: if the two could never fit together, a retry is no use */
    uint8_t *data;
    uint64_t size, capacity;
};

/* Makes room for `capacity` bytes in all, which may move the data. */
bool rp_spool_reserve(struct rp_spool *spool, uint64_t capacity, struct rp_error *error);
bool rp_spool_append(struct rp_spool *spool, const void *data, uint64_t size, struct rp_error *error);
void rp_spool_clear(struct rp_spool *spool);
