/* Fills a live input's segments on several threads, since one copies at a fraction of a GPU's speed. */
#pragma once

#include "client/lib/live/segments.h"
#include "client/lib/rowpipe.h"

/* As rowpipe_live_put_from. Give it an error that is RP_OK, which stays so unless it fails. */
uint64_t rp_fill_segments(struct rp_segments *segments, uint64_t size, rowpipe_live_reader read,
                          void *context, size_t threads, struct rp_error *error);
