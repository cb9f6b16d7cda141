/* Tells a text file from others, and brings it into memory. */
#pragma once

#include "client/cli/array/format.h"

/* For reader_check_limit. */
#define TEXT_IS_READ_WHOLE "text, which is read whole"

bool text_recognise(const struct source *source);

/* Gives the whole source, in an encoding that extends ASCII, with a NUL after it. Free it even if this fails.
 */
bool text_load(struct reader *reader, char **text, size_t *size, struct rp_error *error);
