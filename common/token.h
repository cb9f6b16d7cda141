/* Tokens, and the files that hold them. No error here ever repeats one. */
#pragma once

#include "common/error.h"

#define RP_SHORTEST_TOKEN 16
#define RP_LONGEST_TOKEN 256

/* It must be printable ASCII with no spaces, so that it can stand in a protobuf string and in an HTTP
 * header. */
bool rp_check_token(const char *token, struct rp_error *error);

/* Passes on each token of the file: one to a line, but for blank lines and those that begin with #. A file
 * with none is an error. */
bool rp_read_tokens(const char *path, bool (*take)(void *context, const char *token, struct rp_error *error),
                    void *context, struct rp_error *error);
