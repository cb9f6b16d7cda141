/* Threads for preparing programs, which can take seconds. On libuv's four worker threads, a few slow programs
 * would delay every job's operands and regions. It is thread-safe. */
#pragma once

#include <pthread.h>

#include "common/error.h"
#include "common/list.h"

/* A thread is started whenever a task would otherwise wait, up to this many. */
#define RP_MAX_WORKERS 64

struct rp_task {
    struct rp_link link;
    void (*run)(struct rp_task *task); /* it may free the task */
};

struct rp_workers {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct rp_link queue;
    unsigned unfinished; /* tasks, queued or running */
    bool closing;
    unsigned count;
    pthread_t threads[RP_MAX_WORKERS];
};

bool rp_workers_init(struct rp_workers *workers, struct rp_error *error);
/* Finishes every task first. */
void rp_workers_destroy(struct rp_workers *workers);

void rp_workers_submit(struct rp_workers *workers, struct rp_task *task);
