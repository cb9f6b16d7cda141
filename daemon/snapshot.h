/* The configuration in use, as a restart hands it to the next process image: the settings from the start, and
 * the presets and credentials from the last good reload. The files may have been spoilt or removed since.
 *
 * It holds the TLS key, so it travels in a memfd, which has no path and is in no environment or argv. */
#pragma once

#include "daemon/net/auth.h"

/* A descriptor that stays open across execve, or -1. */
int rp_snapshot_save(const struct rp_config *config, const struct rp_credentials *credentials,
                     struct rp_error *error);

/* Closes the descriptor. Destroy the configuration and the credentials after a failure too. */
bool rp_snapshot_load(int descriptor, struct rp_config *config, struct rp_credentials *credentials,
                      struct rp_error *error);
