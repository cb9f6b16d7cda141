/* A sticky CUDA error lasts as long as the process image, so the daemon executes itself again. It keeps its
 * process id, the configuration in use, and its listening sockets, where clients wait meanwhile. */
#pragma once

#include <limits.h>

#include "daemon/net/endpoint.h"

struct rp_restart {
    char program[PATH_MAX]; /* as it was at the start, so that a restart takes up an upgrade whole */
    uint64_t count;         /* of restarts so far */
    uint64_t streak;        /* of those that followed one another closely */
    uint64_t started_ns;
};

/* The descriptor of the snapshot that the image before left, or -1. */
int rp_restart_snapshot(void);

/* Takes what the image before left, if there was one: its counts, and its sockets. */
bool rp_restart_resume(struct rp_restart *restart, struct rp_endpoints *endpoints, struct rp_error *error);

/* How long to leave the device alone before opening it. */
uint64_t rp_restart_pause_ms(const struct rp_restart *restart);

/* Returns only if it fails. With -1 for the snapshot, the next image reads the files. */
void rp_restart_now(const struct rp_restart *restart, const struct rp_endpoints *endpoints, int snapshot,
                    char *const *argv, struct rp_error *error);
