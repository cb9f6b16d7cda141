#pragma once

#include "client/cli/load/state.h"

/* Prints what was measured, as lines or as JSON. */
bool load_report(const struct load *load, struct rp_error *error);
