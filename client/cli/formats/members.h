/* The names of the members of MATLAB's cells and struct arrays: trials{2}, grid{2,3} and runs(2).y. */
#pragma once

#include "client/cli/array/format.h"

/* Takes a subscript such as "{2}" or "(2,3)" off the front of `*rest`, which lies within `name`, and gives
 * its place in MATLAB's order. `opening` is its first character. False, with no error set, if there is no
 * subscript; one that is out of range is RP_INVALID. */
bool member_take(const char *name, const char **rest, char opening, const struct rp_shape *shape,
                 uint64_t *index, struct rp_error *error);

/* `parent` with the subscript, and a field if that is not NULL. The caller frees it. */
char *member_name(const char *parent, char opening, const struct rp_shape *shape, uint64_t index,
                  const char *field);

/* A list stops, with a note, before members leave no room for the variables. The rest can still be named. */
bool member_fits(struct reader *reader, size_t visited);
