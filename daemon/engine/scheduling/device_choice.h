/* Which device should take a chunk. */
#pragma once

#include "daemon/engine/scheduling/lanes.h"
#include "daemon/engine/scheduling/submission.h"

/* Sets the submission's `device` and `measured.trial`, or returns false if the chunk should wait. In that
 * case some device is busy: ask again when its chunk ends. `demand` is how many chunks, this one included,
 * must run before this client's work is done. Call it under the scheduler's lock. */
bool rp_choose_device(struct rp_lanes *lanes, struct rp_submission *submission, uint64_t demand,
                      uint64_t now_ns);
