/* A thread's working memory, kept from one chunk to the next. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

struct rp_cpu_scratch {
    void *data;
    uint64_t bytes;
};

/* Makes it at least so large, and may lose what it held. False if memory is short. */
bool rp_cpu_scratch_reserve(struct rp_cpu_scratch *scratch, uint64_t bytes);
void rp_cpu_scratch_drop(struct rp_cpu_scratch *scratch);

/* Workspaces that chunks have finished with. Fresh pages would take as long to fault in as a transform of
 * them. */
struct rp_cpu_spares {
    pthread_mutex_t lock;
    struct rp_cpu_scratch each[2];
};

/* One that has about so many bytes, or an empty one. */
struct rp_cpu_scratch rp_cpu_spares_take(struct rp_cpu_spares *spares, uint64_t bytes);
/* Keeps it or drops it, and leaves it empty. */
void rp_cpu_spares_give(struct rp_cpu_spares *spares, struct rp_cpu_scratch *scratch);
void rp_cpu_spares_destroy(struct rp_cpu_spares *spares);
