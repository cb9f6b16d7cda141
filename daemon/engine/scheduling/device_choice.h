/* Which device should take a chunk. */
#pragma once

#include "daemon/engine/scheduling/lanes.h"
#include "daemon/engine/scheduling/submission.h"

/* Sets the submission's `device` and `lap.trial`, or returns false if it had better wait; then some device
 * has a chunk, whose end is the time to ask again. `demand` is how many chunks, this one among them, are to
 * run before its client is served. Call it under the scheduler's lock. */
bool rp_choose_device(struct rp_lanes *lanes, struct rp_submission *submission, uint64_t demand,
                      uint64_t now_ns);
