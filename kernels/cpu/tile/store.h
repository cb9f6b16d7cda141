/* Puts a run's tiles where the result's layout wants them. */
#pragma once

#include "kernels/cpu/tile/tile.h"

#define rp_store_bypasses_cache PER_VARIANT(rp_store_bypasses_cache)
#define rp_tile_store PER_VARIANT(rp_tile_store)
#define rp_store_finish PER_VARIANT(rp_store_finish)

/* Whether the chunk's result should go straight to memory, which spares reading each line before it is
 * written. */
bool rp_store_bypasses_cache(const struct rp_chunk *chunk);
/* May use the tile's spare buffer. */
void rp_tile_store(const struct rp_tile *tile, bool bypass_cache);
/* Before another thread may read what bypassed the cache. */
void rp_store_finish(void);
