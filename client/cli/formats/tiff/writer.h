/* A result as float32 pages, one for each index of all but its last two axes. */
#pragma once

#include "client/cli/array/format.h"

bool tiff_begin_writing(struct writer *writer, struct rp_error *error);
