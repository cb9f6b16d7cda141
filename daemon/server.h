/* The daemon's life: starting, serving, reloading, and then stopping or starting again. */
#pragma once

#include "daemon/base/config.h"

/* How the daemon was asked to run. */
struct rp_launch {
    char *const *argv;
    const char *trace_path; /* or NULL */
    /* Reads the configuration afresh. Destroy it after a failure too. */
    bool (*configure)(const struct rp_launch *launch, struct rp_config *config, struct rp_error *error);
};

/* Finds what would keep the daemon from starting, as far as that can be told without starting it. */
bool rp_check_launch(const struct rp_launch *launch, struct rp_error *error);

/* Serves until SIGTERM or SIGINT. */
bool rp_serve(const struct rp_launch *launch, struct rp_error *error);
