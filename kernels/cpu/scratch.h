/* A thread's working memory, kept from one chunk to the next. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct rp_cpu_scratch {
    void *data;
    uint64_t bytes;
};

/* Makes it at least so large, and may lose what it held. False if memory is short. */
bool rp_cpu_scratch_reserve(struct rp_cpu_scratch *scratch, uint64_t bytes);
void rp_cpu_scratch_drop(struct rp_cpu_scratch *scratch);
