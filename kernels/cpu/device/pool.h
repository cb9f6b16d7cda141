/* The threads that share out the chunks in flight. */
#pragma once

#include "kernels/cpu/device/work.h"

struct rp_cpu_pool;

/* For as many chunks at once as the device's depths say. Long rows borrow their scratch from the budget. */
struct rp_cpu_pool *rp_cpu_pool_open(const struct rp_device *device, unsigned threads,
                                     struct rp_budget *budget, struct rp_error *error);
/* As rp_device_ops.submit. */
void rp_cpu_pool_submit(struct rp_cpu_pool *pool, const struct rp_cpu_work *work);
/* Runs it on the caller's thread. False if another caller is doing so, or memory is short. */
bool rp_cpu_pool_run(struct rp_cpu_pool *pool, const struct rp_cpu_work *work);
void rp_cpu_pool_close(struct rp_cpu_pool *pool);
