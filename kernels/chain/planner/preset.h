/* Defines a preset: checks its chain, and writes out the presets that it uses. */
#pragma once

#include "kernels/chain/preset_list.h"

/* Adds or replaces one. Its chain may use those added before it, as they are now, so none can lead back to
 * itself. */
bool rp_presets_add(struct rp_presets *presets, const char *name, const char *chain, struct rp_error *error);
