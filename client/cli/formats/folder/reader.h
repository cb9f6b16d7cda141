/* A folder of frames, as one stack. */
#pragma once

#include "client/cli/array/format.h"

/* Sets the reader's format too. `pattern` may be NULL. */
bool folder_begin_reading(struct reader *reader, const char *pattern, struct rp_error *error);
