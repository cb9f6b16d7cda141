/* A read-only mapping of an input, which another program may truncate at any time. Reading a lost page would
 * end the process with SIGBUS. Here the whole mapping reads as zeros from then on, and file_unmap fails. */
#pragma once

#include "client/cli/io/file.h"

/* Only one file may be mapped at a time. Returns NULL on failure. */
const void *file_map(const struct file *file, size_t size, struct rp_error *error);
bool file_unmap(const struct file *file, struct rp_error *error);
