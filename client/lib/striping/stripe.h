/* What a stripe does: it takes ranges from the pool, runs them as parts, and reports how they ended.
 *
 * A worker never retries. It hands the range back, and is down until it has backed off and connected again.
 * While all workers are down, the fallback takes the ranges, with a job's usual retries, and its failure is
 * the job's. A worker also hands its ranges back if its daemon hangs while another is healthy. */
#pragma once

#include "client/lib/striping/stripe_pool.h"

/* Reports the parts that have ended, and starts another if there is room. True if the channel should now be
 * advanced, and this called again. */
bool rp_stripe_serve(struct rp_stripe *stripe);

/* When a worker must be served again, even if nothing happens. */
uint64_t rp_stripe_due_ns(const struct rp_stripe *stripe);
