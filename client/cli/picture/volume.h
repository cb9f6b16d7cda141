/* A volume's picture: the three cuts through its middle, on one scale. */
#pragma once

#include "client/cli/array/format.h"

/* It keeps only those cuts as the slices pass, so it needs no copy of the volume. */
bool volume_begin_drawing(struct writer *writer, struct rp_error *error);
